import { ExtData, encode } from "@msgpack/msgpack";
import { zipSync } from "fflate";
import { PbfWriter } from "pbf";

// Plans and states made by hand, for what no real release writes and for small cases.

export const UNKNOWN = new ExtData(0, Uint8Array.of(0));
export const ACTION = { "no-op": 0, create: 1, read: 2, update: 3, delete: 5, replace: 6 };
export const PROVIDER = "registry.opentofu.org/made/up";

/** Protobuf from values by field number. An array repeats a field, and an object is a message. */
export function message(fields) {
  const writer = new PbfWriter();
  for (const [number, values] of Object.entries(fields)) {
    for (const value of [values].flat().filter((each) => each !== undefined)) {
      if (typeof value === "number") writer.writeVarintField(Number(number), value);
      else if (typeof value === "string") writer.writeStringField(Number(number), value);
      else writer.writeBytesField(Number(number), value instanceof Uint8Array ? value : message(value));
    }
  }
  return writer.finish();
}

/** A value of no fixed type. */
export const typed = (type, value) => [Buffer.from(JSON.stringify(type)), value];

/** Bytes are taken as MessagePack already. */
const packed = (value) => ({ 1: value instanceof Uint8Array ? value : encode(value) });

/** A path such as "a.0.b", in which a number is an index. */
const stepsOf = (path) => path.split(".").map((step) => (/^\d+$/.test(step) ? Number(step) : step));
const protoPath = (path) => ({
  1: stepsOf(path).map((step) => (typeof step === "number" ? { 2: packed(typed("number", step)) } : { 1: step })),
});

/** `values` are as the plan stores them: one, or the ones before and after. */
export function change(
  address,
  action,
  values,
  { before = [], after = [], forced = [], importing, provider = PROVIDER } = {},
) {
  return {
    8: `provider["${provider}"]`,
    9: {
      1: ACTION[action] ?? action,
      2: values.map(packed),
      3: before.map(protoPath),
      4: after.map(protoPath),
      5: importing,
    },
    11: forced.map(protoPath),
    13: address,
  };
}

export function plan({
  changes = [],
  variables = {},
  release = "1.11.5",
  state,
  files = {},
  schemas,
  entries = {},
  more,
} = {}) {
  const tfplan = message({
    1: 3,
    2: Object.entries(variables).map(([name, value]) => ({ 1: name, 2: packed(typed("string", value)) })),
    3: changes,
    14: release,
    ...more,
  });
  const configuration = Object.entries(files).map(([name, text]) => [`tfconfig/m-/${name}`, Buffer.from(text)]);
  return zipSync({
    tfplan,
    ...(state && { tfstate: Buffer.from(state) }),
    ...(schemas && { tfschemas: schemas }),
    ...Object.fromEntries(configuration),
    ...Object.fromEntries(Object.entries(entries).map(([name, text]) => [name, Buffer.from(text)])),
  });
}

/** `resources` has each one's attributes and sensitive paths, by "type.name" or "data.type.name". */
export function stateWith(resources, { release = "1.11.5", serial = 1, outputs = {}, provider = PROVIDER } = {}) {
  const step = (value) =>
    typeof value === "number" ? { type: "index", value: { value, type: "number" } } : { type: "get_attr", value };
  return JSON.stringify({
    version: 4,
    terraform_version: release,
    serial,
    lineage: "made-up",
    outputs,
    resources: Object.entries(resources).map(([address, [attributes, marks = [], more]]) => {
      const [name, type, mode = "managed"] = address.split(".").reverse();
      const instance = { attributes, sensitive_attributes: marks.map((path) => stepsOf(path).map(step)), ...more };
      return { mode, type, name, provider: `provider["${provider}"]`, instances: [instance] };
    }),
  });
}

/** The made-up provider's `provider_schemas`. Each type has its attributes' types, and `!` after a sensitive one's name. */
export function madeUpSchemas(types) {
  const block = (attributes) => ({
    attributes: Object.fromEntries(
      Object.entries(attributes).map(([name, type]) => [
        name.replace("!", ""),
        { type, sensitive: name.endsWith("!") },
      ]),
    ),
  });
  const all = Object.fromEntries(
    Object.entries(types).map(([type, attributes]) => [type, { version: 0, block: block(attributes) }]),
  );
  return { [PROVIDER]: { provider: { block: {} }, resource_schemas: all, data_source_schemas: all } };
}

/** The text of a file for `--schemas`. */
export const schemasFile = (types) => JSON.stringify({ format_version: "1.0", provider_schemas: madeUpSchemas(types) });

/** For plans of the made-up provider, whose JSON would otherwise stop. */
export const ANY_JSON = { accept: ["uncertain-json", "masked-json"] };

/** A plan's `tfschemas` entry, from `provider_schemas` as `tofu providers schema -json` gives them. */
export function storedSchemas(providers) {
  const nesting = (mode) => [undefined, "single", "group", "list", "set", "map"].indexOf(mode);
  const attributes = (all = {}) =>
    Object.entries(all).map(([name, { type, nested_type: inner, sensitive }]) => ({
      1: name,
      2: type && JSON.stringify(type),
      3: inner && { 1: attributes(inner.attributes), 2: nesting(inner.nesting_mode) },
      7: sensitive ? 1 : undefined,
    }));
  const block = (body = {}) => ({
    1: attributes(body.attributes),
    2: Object.entries(body.block_types ?? {}).map(([name, inner]) => ({
      1: name,
      2: block(inner.block),
      3: nesting(inner.nesting_mode),
    })),
  });
  const schema = (printed) => ({ 1: printed.version, 2: block(printed.block) });
  const resources = (all = {}, identities = {}) =>
    Object.entries(all).map(([type, printed]) => ({
      1: type,
      2: { 1: schema(printed), 2: identities[type] && { 1: identities[type].version } },
    }));
  return message({
    1: Object.entries(providers).map(([name, each]) => ({
      1: name,
      2: {
        1: each.provider && schema(each.provider),
        2: resources(each.resource_schemas, each.resource_identity_schemas),
        3: resources(each.data_source_schemas),
      },
    })),
  });
}
