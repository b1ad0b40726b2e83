import { constantBoolean } from "../../config/decode.ts";
import { isConfigFile, parseFile } from "../../config/folder.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { memo } from "../../core/memo.ts";
import type { Copy } from "../../format/copies.ts";
import { planEntries } from "../../format/plan-archive.ts";
import { planEntry } from "../../format/plan-entry.ts";
import { ROOT_MODULE } from "../../format/plan-file.ts";
import { summariseState } from "../../format/state-summary.ts";
import type { Body } from "../../hcl/index.ts";
import { variablesSet } from "../../review/read-plan.ts";
import type { AuditResult } from "./result.ts";

// What a plaintext file gives away, by name only.

export interface ExposedSecret {
  readonly deployment: string | null;
  readonly workspace: string | null;
  /** An attribute's address, `output.NAME` or `var.NAME`. */
  readonly name: string;
  readonly locations: readonly string[];
}

/** What is marked sensitive, and is not null. */
export function secretNames({ kind, bytes, form }: Pick<Copy, "kind" | "bytes"> & Partial<Copy>): string[] {
  const names = new Set<string>();
  const inPlan = [() => inState(planEntry(bytes, "tfstate")), () => sensitiveVariables(bytes)];
  for (const read of form === "dump"
    ? [() => inDump(decodeJson(bytes))]
    : kind === "plan"
      ? inPlan
      : [() => inState(bytes)]) {
    try {
      for (const name of read()) names.add(name);
    } catch {
      // It is plaintext all the same, and that is the finding.
      names.add("(the names could not be read)");
    }
  }
  return [...names];
}

/** Gathers the results' names into one list, with each secret once. */
export class SecretList {
  readonly #byName = new Map<string, Map<string | null, Set<string>>>();

  add({ deployment, workspace, location, secrets = [] }: AuditResult): void {
    for (const name of secrets) {
      const byWorkspace = memo(this.#byName, JSON.stringify([deployment, name]), () => new Map());
      memo(byWorkspace, workspace, () => new Set<string>()).add(location);
    }
  }

  /** A copy whose workspace is not known is listed with the first workspace that has the same name exposed. */
  entries(): ExposedSecret[] {
    return [...this.#byName]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([key, byWorkspace]) => {
        const [deployment, name] = JSON.parse(key) as [string | null, string];
        const known = [...byWorkspace.keys()].filter((workspace) => workspace !== null).sort();
        return (known.length > 0 ? known : [null]).map((workspace, i) => {
          const locations = [...(byWorkspace.get(workspace) ?? []), ...((i === 0 && byWorkspace.get(null)) || [])];
          return { deployment, workspace, name, locations: [...new Set(locations)].sort() };
        });
      });
  }
}

function inState(state: Uint8Array | undefined): string[] {
  if (!state?.length) return [];
  const { resources, outputs } = summariseState(state, true);
  return [
    ...resources.flatMap(({ address, sensitiveAttributes }) => sensitiveAttributes.map((name) => `${address}.${name}`)),
    ...outputs.flatMap(({ name, sensitive }) => (sensitive ? [`output.${name}`] : [])),
  ];
}

/** A plan holds its variables' values, and the configuration that says which of them are sensitive. */
function sensitiveVariables(plan: Uint8Array): string[] {
  const files = planEntries(plan).filter(
    (name) => name.startsWith(ROOT_MODULE) && isConfigFile(name.slice(ROOT_MODULE.length)),
  );
  const sensitive = files.flatMap((name) => sensitiveIn(parseFile(name, planEntry(plan, name) as Uint8Array)));
  return sensitive.length === 0
    ? []
    : variablesSet(plan)
        .filter((name) => sensitive.includes(name))
        .sort()
        .map((name) => `var.${name}`);
}

function sensitiveIn(file: Body): string[] {
  return file.content({ blocks: { variable: 1 }, partial: true }).blocks.flatMap(({ labels, body }) => {
    const attribute = body.content({ attributes: ["sensitive"], partial: true }).attributes.get("sensitive");
    return attribute && constantBoolean(attribute) ? labels : [];
  });
}

/** A dump does not tell an attribute from a map's key, which may be a value. So only the outermost names are given. */
function inDump(dump: unknown): string[] {
  const states = [at(dump, "prior_state", "values"), at(dump, "values"), at(dump, "planned_values")];
  const declared = at(dump, "configuration", "root_module", "variables");
  return [
    ...states.flatMap((values) => inModule(at(values, "root_module"))),
    ...states.flatMap((values) => marked(at(values, "outputs"), at(values, "outputs"))).map((name) => `output.${name}`),
    ...marked(declared, at(dump, "variables")).map((name) => `var.${name}`),
  ];
}

function inModule(module: unknown): string[] {
  const own = items(at(module, "resources")).flatMap((resource) =>
    Object.entries(at(resource, "sensitive_values") ?? {})
      .filter(([name, marks]) => holdsMarked(marks, at(resource, "values", name)))
      .map(([name]) => `${at(resource, "address")}.${name}`),
  );
  return [...own, ...items(at(module, "child_modules")).flatMap(inModule)];
}

/** `marks` has the shape of `value`, with true for each sensitive part. */
function holdsMarked(marks: unknown, value: unknown): boolean {
  if (value === null || value === undefined) return false;
  if (typeof marks !== "object") return marks === true;
  return Object.entries(marks ?? {}).some(([key, inner]) =>
    holdsMarked(inner, (value as Record<string, unknown>)[key]),
  );
}

function marked(declared: unknown, values: unknown): string[] {
  const names = Object.keys(isRecord(declared) ? declared : {});
  return names.filter((name) => holdsMarked(at(declared, name, "sensitive"), at(values, name, "value")));
}

function at(json: unknown, ...path: string[]): unknown {
  return path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), json);
}

function items(json: unknown): unknown[] {
  return Array.isArray(json) ? json : [];
}
