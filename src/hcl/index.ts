import type { Functions } from "./functions/contract.ts";

// `hcl` parses and evaluates HCL with the same results as OpenTofu, since one different byte gives another key. `syntax/`
// reads and edits text, `evaluation/` computes values, and `functions/` has the built-in functions. It knows nothing of
// encryption.

export { applyConstraint, parseTypeConstraint, type TypeConstraint } from "./constraints.ts";
export { convert, setOf } from "./convert.ts";
export { Unsupported, ValueError } from "./errors.ts";
export type { Scope, Work } from "./evaluation/context.ts";
export { evaluate } from "./evaluation/evaluate.ts";
export type { Builtin, Files, Functions } from "./functions/contract.ts";
export { Num } from "./number.ts";
export { calls, nodesOf, type Reference, references } from "./references.ts";
export { parseExpression } from "./syntax/expressions.ts";
export { parseJson } from "./syntax/json.ts";
export { trimEnd, trimStart } from "./syntax/literals.ts";
export { parseNative } from "./syntax/native.ts";
export { errorAt, limitAt, type Position, positioned, type Source, where } from "./syntax/source.ts";
export type { Attribute, Block, Body, BodyContent, BodySchema, Expression } from "./syntax/tree.ts";
export { bareWord } from "./syntax/tree.ts";
export * from "./value.ts";

/** The table brings hashes, YAML and a regular expression engine, which most configurations never need. */
export async function loadFunctions(): Promise<Functions> {
  return (await import("./functions/index.ts")).functions;
}
