import { decodeJson } from "../../core/json.ts";
import { memo } from "../../core/memo.ts";
import { damagedPlan, Message } from "../../format/protobuf.ts";
import type { Budget } from "../data.ts";
import type { Json } from "../json.ts";
import { parseData } from "../json.ts";
import { type PrintedBlock, type Schema, type SchemaSource, schemaOf } from "./schema.ts";

// The schemas that OpenTofu 1.13 and later store in a plan's `tfschemas` entry.

const PROVIDER = { configuration: 1, managed: 2, data: 3 };
const BLOCK = { attributes: 1, blocks: 2 };
const ATTRIBUTE = { name: 1, type: 2, nested: 3, sensitive: 7 };
const NESTINGS = [undefined, "single", "group", "list", "set", "map"];

export function storedSchemas(bytes: Uint8Array, budget: Budget): SchemaSource {
  const stored = new Map<string, { schema: Message; identityVersion?: number | undefined }>();
  for (const [name, provider] of new Message(bytes).entries(1)) {
    if (provider.has(PROVIDER.configuration))
      stored.set(`${name} provider `, { schema: provider.message(PROVIDER.configuration) });
    for (const mode of ["managed", "data"] as const) {
      for (const [type, resource] of provider.entries(PROVIDER[mode])) {
        const identityVersion = resource.has(2) ? resource.message(2).number(1) : undefined;
        stored.set(`${name} ${mode} ${type}`, { schema: resource.message(1), identityVersion });
      }
    }
  }

  const typeOf = (json: Uint8Array): Json => {
    const type = decodeJson(json);
    if (type === undefined) throw damagedPlan("a type in its schemas is not valid JSON");
    // This counts its size and depth against the limits.
    parseData(json, budget);
    return type as Json;
  };
  const attributesOf = (body: Message, depth: number): PrintedBlock["attributes"] => {
    budget.spend(1 + body.all(BLOCK.attributes).length, depth);
    const all = Array.from(body.messages(BLOCK.attributes), (attribute) => {
      const inner = attribute.message(ATTRIBUTE.nested);
      const shape = attribute.has(ATTRIBUTE.nested)
        ? { nested_type: { attributes: attributesOf(inner, depth + 1), nesting_mode: NESTINGS[inner.number(2)] } }
        : { type: typeOf(attribute.bytes(ATTRIBUTE.type)) };
      return [attribute.text(ATTRIBUTE.name), { ...shape, sensitive: attribute.number(ATTRIBUTE.sensitive) !== 0 }];
    });
    return Object.fromEntries(all);
  };
  const blockOf = (body: Message, depth: number): PrintedBlock => ({
    attributes: attributesOf(body, depth),
    block_types: Object.fromEntries(
      Array.from(body.messages(BLOCK.blocks), (inner) => [
        inner.text(1),
        { block: blockOf(inner.message(2), depth + 1), nesting_mode: NESTINGS[inner.number(3)] },
      ]),
    ),
  });

  const read = new Map<Message, Schema>();
  return (provider, mode, type) => {
    const { schema, identityVersion } = stored.get(`${provider} ${mode} ${type}`) ?? {};
    return (
      schema &&
      memo(read, schema, () =>
        schemaOf({ version: schema.number(1), identityVersion, block: blockOf(schema.message(2), 0) }),
      )
    );
  };
}
