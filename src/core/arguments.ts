/** How a plug-in declares its arguments. It gets plain values of these types and never sees HCL. */
export type Arguments = Readonly<Record<string, Argument>>;

export interface Argument {
  /** Nested arguments are an object, or a block where `block` says so. */
  readonly type: keyof Scalars | Arguments;
  readonly required?: boolean;
  /** `null` means "not set". OpenTofu allows that for every collection, but only for some single values. */
  readonly nullable?: boolean;
  /** It shapes new keys, and has no say in which files open: a change to it locks nobody out. */
  readonly tuning?: boolean;
  /** Written as a nested block, at most once. */
  readonly block?: boolean;
}

interface Scalars {
  string: string;
  integer: number;
  boolean: boolean;
  strings: string[];
  "string-map": Record<string, string>;
  /** A list of numbers from 0 to 255. */
  bytes: Uint8Array;
}

type ValueOf<A extends Argument> = A["type"] extends keyof Scalars
  ? Scalars[A["type"]]
  : A["type"] extends Arguments
    ? Values<A["type"]>
    : never;

export type Values<A extends Arguments> = string extends keyof A ? Readonly<Record<string, unknown>> : Declared<A>;

type Declared<A extends Arguments> = {
  readonly [Name in keyof A as A[Name]["required"] extends true ? Name : never]: ValueOf<A[Name]>;
} & {
  readonly [Name in keyof A as A[Name]["required"] extends true ? never : Name]?: ValueOf<A[Name]>;
};
