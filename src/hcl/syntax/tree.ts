import type { Position } from "./source.ts";

/** Chains of operators and of steps are flat lists, so a tree is never much deeper than its brackets. */
export type Expression = { readonly at: Position } & (
  | { readonly kind: "keyword"; readonly name: "true" | "false" | "null" }
  | { readonly kind: "number" | "string"; readonly text: string }
  /** A template, a literal or a type, depending on who reads it. */
  | { readonly kind: "json-string"; readonly text: string }
  | { readonly kind: "variable"; readonly name: string }
  /** Parentheses, or a template that is one interpolation and so keeps the type of its value. */
  | { readonly kind: "group"; readonly inner: Expression }
  | { readonly kind: "template"; readonly parts: readonly Expression[] }
  /** A `for` directive. */
  | { readonly kind: "repeat"; readonly loop: Loop; readonly body: Expression }
  | { readonly kind: "tuple"; readonly items: readonly Expression[] }
  | { readonly kind: "object" | "json-object"; readonly entries: readonly Entry[] }
  | { readonly kind: "unary"; readonly operator: "-" | "!"; readonly operand: Expression }
  /** Applied from left to right; what binds tighter is inside an operand. */
  | { readonly kind: "operations"; readonly first: Expression; readonly rest: readonly Operation[] }
  | {
      readonly kind: "conditional";
      readonly condition: Expression;
      readonly whenTrue: Expression;
      readonly whenFalse: Expression;
    }
  | { readonly kind: "traversal"; readonly from: Expression; readonly steps: readonly Step[] }
  | { readonly kind: "call"; readonly name: string; readonly args: readonly Expression[]; readonly expand: boolean }
  | {
      readonly kind: "for";
      readonly loop: Loop;
      /** Present when the result is an object. */
      readonly key: Expression | undefined;
      readonly value: Expression;
      readonly grouped: boolean;
      readonly condition: Expression | undefined;
    }
);

export type ExpressionOf<Kind extends Expression["kind"]> = Expression & { readonly kind: Kind };

/** A range of a source's text. Only the native syntax has spans, since only it is edited. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Entry {
  readonly key: Expression;
  readonly value: Expression;
  /** Of its value. */
  readonly span?: Span;
}

export interface Loop {
  readonly keyName: string | undefined;
  readonly valueName: string;
  readonly collection: Expression;
}

export type Operator = "||" | "&&" | "==" | "!=" | "<" | "<=" | ">" | ">=" | "+" | "-" | "*" | "/" | "%";

export interface Operation {
  readonly operator: Operator;
  readonly operand: Expression;
  readonly at: Position;
}

export type Step = { readonly at: Position } & (
  | { readonly kind: "attribute"; readonly name: string }
  | { readonly kind: "index"; readonly key: Expression }
  | { readonly kind: "splat"; readonly each: readonly Step[] }
);

export interface Attribute {
  readonly name: string;
  readonly expression: Expression;
  readonly at: Position;
  /** Of its expression. */
  readonly span?: Span;
}

export interface Block {
  readonly type: string;
  readonly labels: readonly string[];
  readonly body: Body;
  readonly at: Position;
  /** Of its body, with the braces. */
  readonly span?: Span;
}

export interface BodySchema {
  readonly attributes?: readonly string[];
  /** The count of labels, by block type. */
  readonly blocks?: Readonly<Record<string, number>>;
  /** Ignore what is not listed. Otherwise it is an error. */
  readonly partial?: boolean;
}

export interface BodyContent {
  readonly attributes: ReadonlyMap<string, Attribute>;
  readonly blocks: readonly Block[];
}

/** In JSON only a schema tells a block from an argument, so both syntaxes are read through one. */
export interface Body {
  readonly at: Position;
  content(schema: BodySchema): BodyContent;
  /** Everything, for bodies whose names are the user's: `locals` and variable files. Blocks are errors. */
  attributes(): ReadonlyMap<string, Attribute>;
  /** The arguments at every depth, with no schema. In JSON that is every property, whether argument or block. */
  everyAttribute(): Attribute[];
  /** In the native syntax: its own arguments and blocks, in their order. */
  items?(): (Attribute | Block)[];
}

/** Undefined for a block type that the schema does not list. */
export function labelCount({ blocks }: BodySchema, type: string): number | undefined {
  return blocks && Object.hasOwn(blocks, type) ? blocks[type] : undefined;
}

/** The word that an expression consists of. As an object's key or a type, it stands for itself. */
export function bareWord(expression: Expression): string | undefined {
  return expression.kind === "variable" || expression.kind === "keyword" ? expression.name : undefined;
}
