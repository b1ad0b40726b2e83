import { memo } from "../core/memo.ts";
import { JsonSyntaxError } from "../format/json-scanner.ts";
import { damagedPlan, Message } from "../format/protobuf.ts";
import type { Address } from "./address.ts";
import { type Budget, type Data, partAt, partsOf } from "./data.ts";
import { parseData } from "./json.ts";
import type { Path } from "./model.ts";
import type { Type } from "./types.ts";

// The providers' schemas, which OpenTofu 1.13 and later store in a plan's `tfschemas` entry.

export interface Schema {
  readonly version: number;
  readonly type: Type;
  /** The paths in a value that the schema calls sensitive. */
  marks(value: Data): Path[];
}

export type Schemas = (provider: string, address: Address) => Schema | undefined;

interface Part {
  readonly type: Data;
  readonly sensitive?: boolean;
  readonly isCollection?: boolean;
  readonly parts?: ReadonlyMap<string, Part> | undefined;
}

const MODES = { managed: 2, data: 3 };
const BLOCK = { attributes: 1, blocks: 2 };
const ATTRIBUTE = { name: 1, type: 2, nested: 3, sensitive: 7 };
const COLLECTIONS: Readonly<Record<number, string>> = { 3: "list", 4: "set", 5: "map" };

export function readSchemas(bytes: Uint8Array, budget: Budget): Schemas {
  const stored = new Map<string, Message>();
  for (const [provider, resources] of new Message(bytes).entries(1))
    for (const [mode, field] of Object.entries(MODES))
      for (const [type, resource] of resources.entries(field)) stored.set(`${provider} ${mode} ${type}`, resource);

  const nested = (body: Message, nesting: number, depth: number, isBlock: boolean): Part => {
    const parts = new Map<string, Part>();
    budget.spend(1 + body.all(BLOCK.attributes).length, depth);
    for (const attribute of body.messages(BLOCK.attributes)) {
      const inner = attribute.message(ATTRIBUTE.nested);
      const part = attribute.has(ATTRIBUTE.nested)
        ? nested(inner, inner.number(2), depth + 1, false)
        : { type: parseType(attribute.bytes(ATTRIBUTE.type), budget) };
      parts.set(attribute.text(ATTRIBUTE.name), { ...part, sensitive: attribute.number(ATTRIBUTE.sensitive) !== 0 });
    }
    for (const block of isBlock ? body.messages(BLOCK.blocks) : [])
      parts.set(block.text(1), nested(block.message(2), block.number(3), depth + 1, true));
    const object = ["object", new Map(Array.from(parts, ([name, { type }]) => [name, type]))];
    const collection = COLLECTIONS[nesting];
    return { type: collection ? [collection, object] : object, isCollection: collection !== undefined, parts };
  };

  const read = new Map<Message, Schema>();
  return (provider, { mode, type }) => {
    const resource = stored.get(`${provider} ${mode} ${type}`);
    return (
      resource &&
      memo(read, resource, () => {
        const schema = resource.message(1);
        const root = nested(schema.message(2), 0, 0, true);
        return { version: schema.number(1), type: root.type, marks: (value) => marksIn(root, value, []) };
      })
    );
  };
}

function marksIn({ sensitive, isCollection, parts }: Part, value: Data | undefined, path: Path): Path[] {
  if (sensitive) return [path];
  if (!parts || !value) return [];
  if (isCollection)
    return [...partsOf(value)].flatMap(([step, item]) => marksIn({ type: null, parts }, item, [...path, step]));
  return [...parts].flatMap(([name, part]) => marksIn(part, partAt(value, name), [...path, name]));
}

function parseType(json: Uint8Array, budget: Budget): Data {
  try {
    return parseData(json, budget);
  } catch (error) {
    throw error instanceof JsonSyntaxError ? damagedPlan("a type in its schemas is not valid JSON") : error;
  }
}
