import { fromUtf8 } from "../core/bytes.ts";
import { decodeJson, isRecord } from "../core/json.ts";
import { checkCount, checkSize, MAX_ENTRIES, MAX_FIELD_BYTES, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { memo } from "../core/memo.ts";
import { kindOf, scanJson } from "./json-scanner.ts";
import { type Members, membersOf, stringMember } from "./members.ts";

/** The names in a state, and none of its values. */
export interface StateSummary {
  readonly release: string | null;
  readonly resources: readonly { readonly address: string; readonly sensitiveAttributes: readonly string[] }[];
  readonly outputs: readonly { readonly name: string; readonly sensitive: boolean }[];
}

type Resource = StateSummary["resources"][number];
type Output = StateSummary["outputs"][number];

/**
 * `state` is a recognised state. Versions before 4, up to Terraform 0.11, mark only outputs as sensitive.
 * With `setOnly`, an attribute that is null does not count as sensitive.
 */
export function summariseState(state: Uint8Array, setOnly = false): StateSummary {
  const top = membersOf(state);
  const release = stringMember(top, "terraform_version") ?? null;
  const resources: Resource[] = [];
  const outputs: Output[] = [];
  let size = 0;
  const admit = (count: number, length: number): void => {
    size += length;
    checkCount("resources or outputs", count, MAX_ENTRIES);
    checkSize("its summary", size, MAX_SUMMARY_BYTES);
  };
  const addResource = (resource: Resource): void => {
    const { address, sensitiveAttributes: names } = resource;
    admit(resources.push(resource), address.length * (1 + names.length) + names.join().length);
  };
  const addOutput = (output: Output): void => admit(outputs.push(output), output.name.length);
  if (top.has("modules")) {
    forEach(top.get("modules"), (_, module) => readLegacyModule(membersOf(module), addResource, addOutput));
  } else {
    forEach(top.get("resources"), (_, resource) => readInstances(membersOf(resource), addResource, setOnly));
    readOutputs(top, "", addOutput);
  }
  return { release, resources, outputs };
}

function readInstances(resource: Members, add: (resource: Resource) => void, setOnly: boolean): void {
  const [module, mode, type, name] = ["module", "mode", "type", "name"].map((key) => stringMember(resource, key));
  const base = [module, mode !== "managed" && mode, type, name].filter(Boolean).join(".");
  forEach(resource.get("instances"), (_, text) => {
    const instance = membersOf(text);
    const deposed = stringMember(instance, "deposed");
    const paths = new Set<string>();
    const isNull = nullTest(instance.get("attributes"));
    forEach(instance.get("sensitive_attributes"), (_, path) => {
      const steps = smallValue(path);
      if (!(setOnly && isNull(steps)))
        checkCount("sensitive attributes", paths.add(attributePath(steps)).size, MAX_ENTRIES);
    });
    add({
      address: base + indexOf(smallValue(instance.get("index_key"))) + (deposed ? ` (deposed ${deposed})` : ""),
      sensitiveAttributes: [...paths].sort(),
    });
  });
}

/** A path ends at its first index, since a set's index is a value and a map's key may be one. */
function attributePath(steps: unknown): string {
  const names: string[] = [];
  for (const step of Array.isArray(steps) ? steps : []) {
    if (!isRecord(step)) break;
    const position = isRecord(step.value) && step.value.type === "number";
    if (step.type === "get_attr" && typeof step.value === "string") names.push(`.${step.value}`);
    else names.push("[*]");
    if (step.type !== "get_attr" && !position) break;
  }
  return names.join("").replace(/^\./, "");
}

/** Tells whether a path leads to null. One that leads nowhere does not. */
function nullTest(attributes: Uint8Array | undefined): (steps: unknown) => boolean {
  const known = new Map<Uint8Array, Map<string, Uint8Array>>();
  const partsOf = (value: Uint8Array): Map<string, Uint8Array> =>
    memo(known, value, () => {
      const parts = new Map<string, Uint8Array>();
      const isList = kindOf(value) === "array";
      forEach(value, (key, part) =>
        checkCount("values", parts.set(isList ? `${parts.size}` : key, part).size, MAX_ENTRIES),
      );
      return parts;
    });
  // An attribute of no fixed type is stored as its value and its type.
  const bare = (value: Uint8Array): Uint8Array => {
    const parts = partsOf(value);
    return (parts.size === 2 && parts.has("type") && parts.get("value")) || value;
  };
  return (steps) => {
    let value = attributes;
    for (const step of Array.isArray(steps) ? steps.filter(isRecord) : []) {
      if (!value || kindOf(value) === "null") break;
      const key = String(isRecord(step.value) ? step.value.value : step.value);
      value = partsOf(value).get(key) ?? partsOf(bare(value)).get(key);
    }
    if (!value) return false;
    // A block may have the attributes `type` and `value` too, so only a wrapper whose type is one of OpenTofu's counts.
    const isTyped = /^("(string|number|bool|dynamic)"|\[)/.test(
      fromUtf8(partsOf(value).get("type")?.subarray(0, 9) ?? new Uint8Array()),
    );
    return kindOf(isTyped ? bare(value) : value) === "null";
  };
}

function indexOf(key: unknown): string {
  return typeof key === "string" || typeof key === "number" ? `[${JSON.stringify(key)}]` : "";
}

function readLegacyModule(
  module: Members,
  addResource: (resource: Resource) => void,
  addOutput: (output: Output) => void,
): void {
  const path = smallValue(module.get("path"));
  const names = Array.isArray(path) ? path.slice(1).filter((name) => typeof name === "string") : [];
  const prefix = names.map((name) => `module.${name}.`).join("");
  forEach(module.get("resources"), (name) =>
    addResource({ address: prefix + name.replace(/\.(\d+)$/, "[$1]"), sensitiveAttributes: [] }),
  );
  readOutputs(module, prefix, addOutput);
}

function readOutputs(parent: Members, prefix: string, add: (output: Output) => void): void {
  forEach(parent.get("outputs"), (name, output) =>
    add({ name: prefix + name, sensitive: smallValue(membersOf(output).get("sensitive")) === true }),
  );
}

function forEach(container: Uint8Array | undefined, visit: (key: string, value: Uint8Array) => void): void {
  if (container) scanJson(container, visit);
}

function smallValue(text: Uint8Array | undefined): unknown {
  checkSize("a name in it", text?.length ?? 0, MAX_FIELD_BYTES);
  return text && decodeJson(text);
}
