import { type Data, isList, isMapping, Numeral, partAt, partsOf, type Step, Unknown } from "../data.ts";
import type { Json } from "../json.ts";
import { kindOfType, type Type, typeAt } from "../types.ts";

// A provider's schema says what a state or plan leaves out: which attributes are sensitive, which are numbers, and how
// blocks nest. Every source of schemas is brought to the form that `tofu providers schema -json` prints.

export interface PrintedSchema {
  readonly version?: number | undefined;
  readonly block?: PrintedBlock | undefined;
  /** It is printed in a section of its own. */
  readonly identityVersion?: number | undefined;
}

export interface PrintedBlock {
  readonly attributes?: Readonly<Record<string, PrintedAttribute>> | undefined;
  readonly block_types?: Readonly<Record<string, { nesting_mode?: string | undefined; block?: PrintedBlock }>>;
}

interface PrintedAttribute {
  readonly type?: Json | undefined;
  readonly nested_type?: (PrintedBlock & { readonly nesting_mode?: string | undefined }) | undefined;
  readonly sensitive?: boolean | undefined;
}

/** An attribute or a nested block. A resource as a whole is a block too. */
export interface Field {
  readonly type: Data;
  readonly isBlock: boolean;
  readonly sensitive: boolean;
  /** Whether it or a field below it is sensitive. */
  readonly holdsSensitive: boolean;
  /** Set where its value is a collection of objects with these fields, and not one such object. */
  readonly collection?: "list" | "set" | "map" | undefined;
  readonly fields?: ReadonlyMap<string, Field> | undefined;
}

export interface Schema extends Field {
  readonly version: number;
  readonly identityVersion: number | undefined;
  /** Set where it is of another major version of the provider than the plan's, so that anything may have changed. */
  readonly mismatch?: { readonly own: string; readonly planned: string; readonly isOlder: boolean } | undefined;
}

/** `provider` has its host, as in a state. The mode "provider" stands for its own block, and has the type "". */
export type SchemaSource = (
  provider: string,
  mode: "managed" | "data" | "ephemeral" | "provider",
  type: string,
) => Schema | undefined;

export function schemaOf({ version = 0, block = {}, identityVersion }: PrintedSchema): Schema {
  return { ...nested(block, "single", true, false), version, identityVersion };
}

function nested(body: PrintedBlock, nesting: string | undefined, isBlock: boolean, sensitive: boolean): Field {
  const fields = new Map<string, Field>();
  for (const [name, { type = null, nested_type: inner, sensitive = false }] of Object.entries(body.attributes ?? {})) {
    const plain = { type: typeFrom(type), isBlock: false, sensitive, holdsSensitive: sensitive };
    fields.set(name, inner ? nested(inner, inner.nesting_mode, false, sensitive) : plain);
  }
  for (const [name, { block = {}, nesting_mode }] of Object.entries(body.block_types ?? {}))
    fields.set(name, nested(block, nesting_mode, true, false));
  const object = ["object", new Map(Array.from(fields, ([name, { type }]) => [name, type]))];
  const collection = nesting === "list" || nesting === "set" || nesting === "map" ? nesting : undefined;
  // Blocks that may differ in type cannot be one list or map, so they are stored with their own type.
  const isDynamic = isBlock && (collection === "list" || collection === "map") && holdsDynamic(object);
  return {
    type: isDynamic ? "dynamic" : collection ? [collection, object] : object,
    holdsSensitive: sensitive || [...fields.values()].some((field) => field.holdsSensitive),
    ...{ isBlock, sensitive, collection, fields },
  };
}

function typeFrom(json: Json): Data {
  if (json === null || typeof json !== "object") return json;
  if (Array.isArray(json)) return json.map(typeFrom);
  return new Map(Object.entries(json).map(([name, type]) => [name, typeFrom(type)]));
}

function holdsDynamic(type: Data): boolean {
  for (const [, part] of partsOf(type)) if (holdsDynamic(part)) return true;
  return type === "dynamic";
}

/** The paths in a value that the schema calls sensitive. With `wholeSets`, a mark inside a set goes to the set. */
export function sensitivePaths(schema: Schema | undefined, whole: Data, wholeSets: boolean): Step[][] {
  const inObject = ({ fields }: Field, object: Data | undefined, path: Step[]): Step[][] =>
    [...((isMapping(object) && fields) || [])].flatMap(([name, field]) =>
      field.holdsSensitive ? inField(field, partAt(object, name) ?? null, [...path, name]) : [],
    );
  const inField = (field: Field, value: Data, path: Step[]): Step[][] => {
    if (field.sensitive) return [path];
    if (!field.collection) return inObject(field, value, path);
    const inner = [...partsOf(value)].flatMap(([step, item]) => inObject(field, item, [...path, step]));
    return wholeSets && field.collection === "set" && inner.length > 0 ? [path] : inner;
  };
  return schema?.holdsSensitive ? inObject(schema, whole, []) : [];
}

/** A place where a value is not what its schema describes, so that the two are of different provider versions. */
export interface Misfit {
  readonly path: readonly Step[];
  /** The schema lacks the attribute, or the value does, or they disagree about its type. */
  readonly cause: "unlisted" | "absent" | "type";
}

export function misfitsIn(whole: Data, schema: Schema): Misfit[] {
  const [misfits, path]: [Misfit[], Step[]] = [[], []];
  const search = (value: Data, type: Type): void => {
    const [kind, found] = [kindOfType(type), misfits.length];
    if (value === null || value instanceof Unknown || kind === "dynamic") return;
    if (!KINDS[kind ?? ""]?.(value)) return void misfits.push({ path: [...path], cause: "type" });
    for (const [name] of kind === "object" ? partsOf(partAt(type, 1) ?? null) : [])
      if (partAt(value, name) === undefined) misfits.push({ path: [...path, name], cause: "absent" });
    for (const [step, part] of partsOf(value)) {
      const inner = typeAt(type, step);
      path.push(step);
      if (inner === undefined) misfits.push({ path: [...path], cause: "unlisted" });
      else search(part, inner);
      path.pop();
    }
    // A map's keys may be secret, so no path has one.
    if (kind === "map" && misfits.splice(found).length > 0) misfits.push({ path: [...path], cause: "type" });
  };
  search(whole, schema.type);
  return misfits;
}

const KINDS: Readonly<Record<string, (value: Data) => boolean>> = {
  ...{ list: isList, set: isList, tuple: isList, map: isMapping, object: isMapping },
  string: (value) => typeof value === "string",
  number: (value) => typeof value === "number" || value instanceof Numeral,
  bool: (value) => typeof value === "boolean",
};
