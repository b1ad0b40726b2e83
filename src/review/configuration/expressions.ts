import { hasCode } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import {
  type Attribute,
  type Block,
  type Body,
  type BodyContent,
  convert,
  type Expression,
  evaluate,
  nullOf,
  objectOf,
  type Type,
  tupleOf,
  type Value,
  ValueError,
  type Work,
} from "../../hcl/index.ts";
import type { Data } from "../data.ts";
import type { Document, Fields } from "../json.ts";
import type { Field } from "../schemas/schema.ts";
import { kindOfType, typeAt } from "../types.ts";
import { referencesOf } from "./references.ts";
import { dataOf, hclType } from "./values.ts";

// The arguments of a block, unevaluated: each is its value if that is constant, and what it refers to.

export interface Writer {
  readonly isTerraform: boolean;
  /** Masks a constant. `name` is given where its name may show that it is a secret. */
  guard(value: Data, isSensitive: boolean, name?: string): Data;
  /** Hears of an argument or block that the schema lacks. */
  onUnlisted(message: string): void;
}

/** What a block may hold besides that which its schema lists. */
export interface Meta {
  readonly attributes: readonly string[];
  readonly blocks: Readonly<Record<string, number>>;
  /** Its schema does not mark all its secrets. */
  readonly isJudgedByName?: boolean;
}

const NO_META: Meta = { attributes: [], blocks: {} };

/** Undefined where it is neither constant nor refers to anything. */
export function expressionOf(
  expression: Expression,
  writer: Writer,
  isSensitive = false,
  name?: string,
): Fields | undefined {
  // These two are never constant, and are most of a configuration.
  const isNever =
    expression.kind === "call" || (expression.kind === "traversal" && expression.from.kind === "variable");
  return written([expression], isNever ? undefined : constant(() => evaluate(expression)), writer, isSensitive, name);
}

function written(
  from: readonly Expression[],
  value: Value | undefined,
  writer: Writer,
  isSensitive: boolean,
  name?: string,
): Fields | undefined {
  const references = referencesOf(from, !writer.isTerraform);
  if (!value && references.length === 0) return undefined;
  return {
    constant_value: value && writer.guard(dataOf(value), isSensitive, name),
    references: references.length > 0 ? references : undefined,
  };
}

function constant(compute: () => Value | undefined): Value | undefined {
  try {
    return compute();
  } catch (error) {
    if (error instanceof ValueError || hasCode(error, "config")) return undefined;
    throw error;
  }
}

/** `bodies` are a block's own and then its overrides'. As in OpenTofu's JSON, `dynamic` blocks are left out. */
export function expressionsOf(
  bodies: readonly Body[],
  fields: ReadonlyMap<string, Pick<Field, "sensitive"> & Partial<Field>>,
  writer: Writer,
  meta: Meta = NO_META,
): Map<string, Document> {
  const schema = { attributes: [...meta.attributes], blocks: { ...meta.blocks, dynamic: 1 } as Record<string, number> };
  for (const [name, { isBlock, collection, type }] of fields) {
    if (!isBlock) schema.attributes.push(name);
    if (isBlock || mayBeBlocks(type)) schema.blocks[name] ??= isBlock && collection === "map" ? 1 : 0;
  }
  const contentOf = (body: Body): BodyContent => {
    try {
      return body.content(schema);
    } catch (error) {
      if (!hasCode(error, "config")) throw error;
      writer.onUnlisted(error.message);
      return body.content({ ...schema, partial: true });
    }
  };

  const [attributes, blocks] = [new Map<string, Attribute>(), new Map<string, Block[]>()];
  for (const body of bodies) {
    const own = contentOf(body);
    // A block named `_` holds the arguments that have the name of a meta-argument.
    const escaped = own.blocks.flatMap((block) => (block.type === "_" ? contentOf(block.body) : []));
    const ordinary = [...own.attributes].filter(([name]) => !meta.attributes.includes(name));
    for (const [name, attribute] of [...ordinary, ...escaped.flatMap((each) => [...each.attributes])])
      attributes.set(name, attribute);
    const inner = [
      ...own.blocks.filter(({ type }) => !Object.hasOwn(meta.blocks, type)),
      ...escaped.flatMap((each) => each.blocks),
    ];
    for (const { type, labels } of inner) blocks.delete(type === "dynamic" ? (labels[0] as string) : type);
    for (const block of inner) memo(blocks, block.type, () => []).push(block);
  }

  const all = new Map<string, Document>();
  for (const [name, field] of fields) {
    const [attribute, found] = [attributes.get(name), blocks.get(name)];
    const isSensitive = field.holdsSensitive ?? field.sensitive;
    const inner = { ...NO_META, isJudgedByName: meta.isJudgedByName === true };
    const nested = ({ body }: Block): Document => expressionsOf([body], field.fields ?? new Map(), writer, inner);
    if (attribute)
      all.set(
        name,
        expressionOf(attribute.expression, writer, isSensitive, meta.isJudgedByName ? name : undefined) ?? {},
      );
    else if (!found) continue;
    else if (!field.isBlock) all.set(name, blocksAsValue(found, hclType(typeAt(field.type, 0)), writer, isSensitive));
    else if (field.collection === "map")
      all.set(name, new Map(found.map((one) => [one.labels[0] as string, nested(one)])));
    else all.set(name, field.collection ? found.map(nested) : nested(found.at(-1) as Block));
  }
  return all;
}

/** Older providers take blocks for an attribute that is a list of objects, such as a security group's `ingress`. */
function mayBeBlocks(type: Data | undefined): boolean {
  return ["list", "set"].includes(kindOfType(type) ?? "") && kindOfType(typeAt(type, 0)) === "object";
}

/** Such blocks are one expression, whose value has every attribute of the type. */
function blocksAsValue(blocks: readonly Block[], element: Type, writer: Writer, isSensitive: boolean): Fields {
  const work: Work = { steps: 0 };
  const attributesOf = (type: Type): [string, Type][] => (type.kind === "object" ? [...type.attributes] : []);
  const listOf = (all: readonly Block[], type: Type): Value => tupleOf(all.map(({ body }) => objectIn(body, type)));
  const objectIn = (body: Body, type: Type): Value => {
    const names = attributesOf(type).map(([name]) => name);
    const content = body.content({ attributes: names, blocks: Object.fromEntries(names.map((name) => [name, 0])) });
    return objectOf(
      attributesOf(type).map(([name, inner]) => {
        const [attribute, nested] = [content.attributes.get(name), content.blocks.filter((one) => one.type === name)];
        const given = attribute && evaluate(attribute.expression, undefined, work);
        const value = given ?? (nested.length > 0 && "element" in inner ? listOf(nested, inner.element) : nullOf());
        return [name, convert(value, inner)];
      }),
    );
  };
  const schema = { attributes: attributesOf(element).map(([name]) => name), partial: true };
  const expressions = blocks.flatMap(({ body }) =>
    Array.from(body.content(schema).attributes.values(), ({ expression }) => expression),
  );
  return (
    written(
      expressions,
      constant(() => listOf(blocks, element)),
      writer,
      isSensitive,
    ) ?? {}
  );
}
