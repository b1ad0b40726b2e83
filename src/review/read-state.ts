import { refusal } from "../core/errors.ts";
import { checkCount, checkSize, MAX_ENTRIES, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { damaged, identityOf, type Members, membersOf, stringMember } from "../format/members.ts";
import { compareStrings, Num } from "../hcl/index.ts";
import { compareAddresses, keySuffix, parseAddress, providerName } from "./address.ts";
import {
  Budget,
  type Data,
  isList,
  isMapping,
  type List,
  type Mapping,
  mapParts,
  Numeral,
  numberOf,
  partAt,
  type Step,
} from "./data.ts";
import { parseData } from "./json.ts";
import type { Check, Output, Path, ResourceObject, State, StoredObject } from "./model.ts";
import { isAtLeast } from "./model.ts";
import { type SchemaSource, sensitivePaths } from "./schemas/schema.ts";
import { type Type, typeAt, typedPair } from "./types.ts";

export const NO_STATE: State = {
  release: undefined,
  serial: undefined,
  lineage: undefined,
  objects: [],
  outputs: [],
  checks: [],
};

/** `state` is a recognised state. */
export function readState(state: Uint8Array, schemas: SchemaSource, budget: Budget = new Budget()): State {
  const top = membersOf(state);
  const { outputs, ...head } = readHead(top, budget);
  const resources = top.get("resources");
  const objects: StoredObject[] = [];
  let size = 0;
  for (const resource of listOf(resources && parseData(resources, budget), "resources")) {
    for (const instance of listOf(partAt(resource, "instances"), "instances")) {
      const object = readObject(resource, instance, schemas, head.release);
      size += object.address.text.length + object.provider.length;
      checkCount("resources", objects.push(object), MAX_ENTRIES);
      checkSize("its summary", size, MAX_SUMMARY_BYTES);
    }
  }
  const results = top.get("check_results");
  const checks = listOf(results && parseData(results, budget), "check results").flatMap(readCheck);
  return { ...head, outputs, checks, objects: objects.sort(compareObjects) };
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
    throw refusal(
      "its values are in the state format of Terraform 0.11 or earlier",
      "`tofu apply -refresh-only` upgrades it; `tofucrypt decrypt` prints it as it is",
    );
  }
  const stored = top.get("outputs");
  const outputs = Array.from(mappingOf(stored && parseData(stored, budget), "outputs"), ([name, entry]): Output => {
    const output = mappingOf(entry, "outputs");
    const type = output.get("type");
    const value = bare(output.get("value") ?? null, type);
    return { name, type, value, sensitive: output.get("sensitive") === true, deprecated: textAt(output, "deprecated") };
  });
  const { serial, lineage } = identityOf(top);
  return {
    release: stringMember(top, "terraform_version"),
    serial: serial === undefined ? undefined : Number(serial),
    lineage,
    objects: [],
    checks: [],
    outputs: outputs.sort((a, b) => compareStrings(a.name, b.name)),
  };
}

function readObject(resource: Data, instance: Data, schemas: SchemaSource, release: string | undefined): StoredObject {
  const [module, mode, type, name] = ["module", "mode", "type", "name"].map((key) => textAt(resource, key));
  const key = partAt(instance, "index_key");
  const base = [module, mode !== "managed" && mode, type, name].filter(Boolean).join(".");
  const address = parseAddress(base + keySuffix(isStep(key) ? key : undefined));
  if (!address) throw damaged("a resource in it has no valid address");
  const provider = providerName(textAt(instance, "provider") ?? textAt(resource, "provider") ?? "");
  const schema = schemas(provider, address.mode, address.type);
  const stored = mappingOf(partAt(instance, "attributes") ?? partAt(instance, "attributes_flat"), "attributes");
  const value = bare(stored, schema?.type ?? ["object", null]);
  const deposed = textAt(instance, "deposed");
  const count = (field: string): number => Number(partAt(instance, field)) || 0;
  return {
    address,
    deposed,
    provider,
    schema,
    value,
    marks: listOf(partAt(instance, "sensitive_attributes"), "sensitive attributes").map(pathOf),
    schemaMarks: sensitivePaths(schema, value, deposed !== undefined || !isAtLeast(release, "1.8")),
    identity: partAt(instance, "identity") ?? undefined,
    identityVersion: count("identity_schema_version"),
    schemaVersion: count("schema_version"),
    tainted: partAt(instance, "status") === "tainted",
    dependsOn: listOf(partAt(instance, "dependencies"), "dependencies"),
  };
}

/** A result that names nothing is left out, since it only explains. */
function readCheck(result: Data): Check[] {
  const outcome = (of: Data, field: string): Pick<Check, "address" | "status">[] => {
    const address = parseAddress(textAt(of, field) ?? "");
    return address ? [{ address, status: (textAt(of, "status") ?? "unknown") as Check["status"] }] : [];
  };
  const instances = listOf(partAt(result, "objects"), "check results").flatMap((object) => {
    const messages = listOf(partAt(object, "failure_messages"), "check results");
    return outcome(object, "object_addr").map((each) => ({ ...each, messages }));
  });
  const stored = textAt(result, "object_kind") as Check["kind"];
  const kind = stored === ("output" as string) ? "output_value" : stored;
  return outcome(result, "config_addr").map((each) => ({ ...each, kind, instances }));
}

/** Without the types that are stored beside values of no fixed type. */
function bare(stored: Data, type: Type): Data {
  // Another tool may have written 1e+30 or 1.0, which OpenTofu prints in its own way.
  if (stored instanceof Numeral && /e[-+]?\d{1,3}$|\.\d*0$/i.test(stored.digits))
    return numberOf(Num.parse(stored.digits)?.toString() ?? stored.digits);
  const pair = typedPair(stored, type);
  return pair ? bare(pair.value, pair.type) : mapParts(stored, (part, step) => bare(part, typeAt(type, step)));
}

/** A path is cut at a step that is no name or index, such as a set's element. It then covers the whole collection. */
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
