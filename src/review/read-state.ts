import { TofucryptError } from "../core/errors.ts";
import { checkCount, checkSize, MAX_ENTRIES, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { damaged, identityOf, type Members, membersOf, stringMember } from "../format/members.ts";
import { compareStrings } from "../hcl/index.ts";
import { compareAddresses, keySuffix, parseAddress, providerName } from "./address.ts";
import { Budget, type Data, isList, isMapping, type List, type Mapping, mapParts, partAt, type Step } from "./data.ts";
import { parseData } from "./json.ts";
import type { Output, Path, ResourceObject, State, StoredObject } from "./model.ts";
import type { Schemas } from "./schemas.ts";
import { type Type, typeAt, typedPair } from "./types.ts";

export const NO_STATE: State = { release: undefined, serial: undefined, lineage: undefined, objects: [], outputs: [] };

/** The one resource type whose schema we know, since it is built into OpenTofu. */
const TERRAFORM_DATA: Type = [
  "object",
  new Map(["input", "output", "triggers_replace"].map((name) => [name, "dynamic"])),
];

/** `state` is a recognised state. */
export function readState(state: Uint8Array, budget: Budget = new Budget(), schemas?: Schemas): State {
  const top = membersOf(state);
  const { outputs, ...head } = readHead(top, budget);
  const resources = top.get("resources");
  const objects: StoredObject[] = [];
  let size = 0;
  for (const resource of listOf(resources && parseData(resources, budget), "resources")) {
    for (const instance of listOf(partAt(resource, "instances"), "instances")) {
      const object = readObject(resource, instance, schemas);
      size += object.address.text.length + object.provider.length;
      checkCount("resources", objects.push(object), MAX_ENTRIES);
      checkSize("its summary", size, MAX_SUMMARY_BYTES);
    }
  }
  return { ...head, outputs, objects: objects.sort(compareObjects) };
}

/** The state without its resources, which may be too many to read. */
export function readOutputs(state: Uint8Array): State {
  return readHead(membersOf(state), new Budget());
}

export function compareObjects(a: ResourceObject, b: ResourceObject): number {
  return compareAddresses(a.address, b.address) || compareStrings(a.deposed ?? "", b.deposed ?? "");
}

function readHead(top: Members, budget: Budget): State {
  if (top.has("modules")) {
    throw new TofucryptError("refused", "its values are in the state format of Terraform 0.11 or earlier", {
      hint: "`tofu apply -refresh-only` upgrades it; `tofucrypt decrypt` prints it as it is",
    });
  }
  const stored = top.get("outputs");
  const outputs = Array.from(mappingOf(stored && parseData(stored, budget), "outputs"), ([name, entry]): Output => {
    const output = mappingOf(entry, "outputs");
    const type = output.get("type");
    return { name, type, value: bare(output.get("value") ?? null, type), sensitive: output.get("sensitive") === true };
  });
  const { serial, lineage } = identityOf(top);
  return {
    release: stringMember(top, "terraform_version"),
    serial: serial === undefined ? undefined : Number(serial),
    lineage,
    objects: [],
    outputs: outputs.sort((a, b) => compareStrings(a.name, b.name)),
  };
}

function readObject(resource: Data, instance: Data, schemas: Schemas | undefined): StoredObject {
  const [module, mode, type, name] = ["module", "mode", "type", "name"].map((key) => textAt(resource, key));
  const key = partAt(instance, "index_key");
  const base = [module, mode !== "managed" && mode, type, name].filter(Boolean).join(".");
  const address = parseAddress(base + keySuffix(isStep(key) ? key : undefined));
  if (!address) throw damaged("a resource in it has no valid address");
  const provider = providerName(textAt(instance, "provider") ?? textAt(resource, "provider") ?? "");
  const schema = schemas?.(provider, address);
  const stored = mappingOf(partAt(instance, "attributes") ?? partAt(instance, "attributes_flat"), "attributes");
  const value = bare(stored, schema?.type ?? (type === "terraform_data" ? TERRAFORM_DATA : ["object", null]));
  const count = (field: string): number => Number(partAt(instance, field)) || 0;
  return {
    address,
    deposed: textAt(instance, "deposed"),
    provider,
    value,
    marks: [
      ...listOf(partAt(instance, "sensitive_attributes"), "sensitive attributes").map(pathOf),
      ...(schema?.marks(value) ?? []),
    ],
    identity: partAt(instance, "identity") ?? undefined,
    identityVersion: count("identity_schema_version"),
    schemaVersion: count("schema_version"),
    tainted: partAt(instance, "status") === "tainted",
    dependsOn: listOf(partAt(instance, "dependencies"), "dependencies"),
  };
}

/** Without the types that are stored beside values of no fixed type. */
function bare(stored: Data, type: Type): Data {
  const pair = typedPair(stored, type);
  return pair ? bare(pair.value, pair.type) : mapParts(stored, (part, step) => bare(part, typeAt(type, step)));
}

/** It ends before a step that is no name or index, so it then covers the whole collection. */
function pathOf(steps: Data): Path {
  const path: Step[] = [];
  for (const step of listOf(steps, "sensitive attributes")) {
    const stored = partAt(step, "value");
    const key = partAt(stored, "value") ?? stored;
    if (!isStep(key)) break;
    path.push(key);
  }
  return path;
}

function isStep(value: Data | undefined): value is Step {
  return typeof value === "string" || typeof value === "number";
}

function textAt(value: Data, name: string): string | undefined {
  const text = partAt(value, name);
  return typeof text === "string" && text !== "" ? text : undefined;
}

function listOf(value: Data | undefined, what: string): List {
  if (isList(value ?? [])) return (value as List | undefined) ?? [];
  throw damaged(`its ${what} are not a list`);
}

function mappingOf(value: Data | undefined, what: string): Mapping {
  if (value === undefined || value === null) return new Map();
  if (isMapping(value)) return value;
  throw damaged(`its ${what} are not an object`);
}
