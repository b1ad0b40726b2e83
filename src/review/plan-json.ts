import { hasCode } from "../core/errors.ts";
import type { Concern } from "../core/findings.ts";
import { checkSize, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { configurationOf } from "./configuration/configuration.ts";
import { sourcesIn } from "./configuration/sources.ts";
import { type Data, Doubtful, KeyValue, partsOf, pathText, Sensitive, type Step } from "./data.ts";
import { type Document, type Fields, writeJson } from "./json.ts";
import type { MaskedPlan } from "./masking/masking.ts";
import { isAtLeast, objectId, type Plan, type ResourceObject, type State } from "./model.ts";
import { misfitsIn, type Schema } from "./schemas/schema.ts";
import { lockedVersions, lockFileOf } from "./schemas/schemas.ts";
import { planDocument, stateDocument } from "./tofu-json.ts";

// The JSON of `tofu show -json`. A policy passes whatever it cannot see, so each possible difference is a finding.

/** The lists are empty, and `masked` is false, unless uncertain-json or masked-json was accepted. */
export interface PlanJson {
  /** As text, since `JSON.parse` rounds long numbers. */
  readonly json: string;
  /** The sections and fields that `tofu` would give and this lacks. */
  readonly missing: readonly string[];
  /** What could differ from the JSON of `tofu`. `path` is empty where that is a whole resource. */
  readonly uncertain: readonly { readonly address: string; readonly path: string; readonly reason: string }[];
  /** Whether any value is masked, other than the key's own. */
  readonly masked: boolean;
  /** Resources in which values with no mark are masked too, since their sensitive attributes are not known. */
  readonly maskedMore: readonly { readonly address: string; readonly reason: string }[];
}

export interface JudgedJson {
  readonly result: PlanJson;
  readonly concerns: readonly Concern[];
}

/** A finding names this many places, and counts the rest. */
const NAMED = 3;
const REGISTRIES = { tofu: "registry.opentofu.org", terraform: "registry.terraform.io" };
const MISFITS = {
  unlisted: "the schema lacks it",
  absent: "the schema has it and the file does not, so they are of different provider versions",
  type: "the schema gives it another type",
};

/** `bare` is the same plan before it was masked. */
export async function planJsonOf(archive: Uint8Array, bare: Plan, masked: MaskedPlan): Promise<JudgedJson> {
  const differences = new Differences();
  const { plan } = masked;
  for (const change of [...bare.changes, ...bare.drift, ...bare.opened])
    differences.compare(change, [change.before.value, change.after.value]);
  for (const change of bare.changes)
    if (change.after.identity && change.schema && change.schema.identityVersion === undefined)
      differences.add(objectId(change), [], "its schema lacks the version of its identity");
  differences.compareState(bare.prior);
  if (plan.unread.deferred > 0) differences.missing.add("deferred_changes");
  if (plan.unread.invocations > 0) differences.missing.add("action_invocations");

  const locked = lockedVersions(archive);
  const isTerraform = isOfTerraform(plan, archive);
  const hosts = isTerraform ? [REGISTRIES.terraform] : [REGISTRIES.tofu, REGISTRIES.terraform];
  const configuration = await configurationOf({
    ...masked,
    sources: sourcesIn(archive),
    variables: bare.variables,
    isTerraform,
    withHost: (source) => `${hosts.find((host) => locked.has(`${host}/${source}`)) ?? hosts[0]}/${source}`,
    onBlock(address, type, schema, unlisted) {
      if (differences.hasSchema(address, type, schema) && unlisted)
        differences.add(address, [], `its schema does not fit the configuration (${unlisted})`);
    },
    onMissing: (field) => differences.missing.add(field),
  }).catch((error) => {
    if (!hasCode(error, "config", "missing-variable")) throw error;
    differences.missing.add("configuration");
    differences.add("configuration", [], error.message);
    return undefined;
  });

  const changes = [...plan.changes, ...plan.drift];
  for (const { before, after, ...change } of changes) differences.search(objectId(change), before.value, after.value);
  for (const { name, before, value } of plan.outputs)
    differences.search("output", ...[before, value].map((each) => new Map([[name, each]])));
  differences.search("var", plan.variables);
  differences.searchState(plan.prior);
  return differences.judge(planDocument(plan, configuration, isTerraform), [...changes, ...plan.prior.objects]);
}

/** The two programs' JSON differs a little, and their release numbers overlap from 1.6 on. */
function isOfTerraform({ applyable, complete, errored, targeted, release }: Plan, archive: Uint8Array): boolean {
  if (applyable || complete || !isAtLeast(release, "1.6")) return true;
  // From 1.8 on, Terraform sets one of those two in a whole plan. OpenTofu may have inherited a lock file's first line.
  const mayBe = errored || targeted || !isAtLeast(release, "1.8");
  return mayBe && lockFileOf(archive).includes('"terraform init"');
}

export function stateJsonOf(bare: State, masked: State): JudgedJson {
  const differences = new Differences();
  differences.compareState(bare);
  differences.searchState(masked);
  return differences.judge(stateDocument(masked), masked.objects);
}

/** Collects each way in which our JSON could differ from OpenTofu's. */
class Differences {
  readonly missing = new Set<string>();
  readonly #uncertain = new Map<string, PlanJson["uncertain"][number]>();
  readonly #masked = new Set<string>();
  #size = 0;

  add(address: string, steps: readonly Step[], reason: string): void {
    const path = this.#pathWithinLimit(address, steps);
    this.#uncertain.set(`${address} ${path}`, { address, path, reason });
  }

  /** Records it if there is no schema to go by. */
  hasSchema(address: string, type: string, schema: Schema | undefined): boolean {
    const other = schema?.mismatch;
    if (other)
      this.add(
        address,
        [],
        `the built-in schema of ${type} is from version ${other.own}, and the plan used ${other.planned}`,
      );
    if (!schema) this.add(address, [], `the schema of ${type} is not known`);
    return schema !== undefined && !other;
  }

  /** `values` are not masked. */
  compare(object: ResourceObject, values: readonly Data[]): void {
    const { address, schema } = object;
    if (!this.hasSchema(objectId(object), address.type, schema)) return;
    for (const { path, cause } of values.flatMap((value) => misfitsIn(value, schema as Schema)))
      this.add(objectId(object), path, MISFITS[cause]);
  }

  compareState({ objects }: State): void {
    for (const object of objects) {
      this.compare(object, [object.value]);
      const { schema, schemaVersion, deposed } = object;
      if (schema && !schema.mismatch && !deposed && schema.version !== schemaVersion)
        this.add(objectId(object), [], `it has schema version ${schemaVersion}, and its schema ${schema.version}`);
    }
  }

  /** Finds the masks and the doubtful numbers in masked values. With no address, it finds only masks. */
  search(address: string, ...values: readonly Document[]): void {
    const steps: Step[] = [];
    const search = (value: Document | undefined): void => {
      if (value instanceof Doubtful && address) this.add(address, steps, "it may be a number or a string");
      if (value instanceof Sensitive) {
        if (!(value instanceof KeyValue))
          this.#masked.add(
            address ? placeOf({ address, path: this.#pathWithinLimit(address, steps) }) : pathText(steps),
          );
      } else if (typeof value === "object" && value !== null) {
        for (const [step, part] of value.constructor === Object ? Object.entries(value) : partsOf(value as Data)) {
          steps.push(step);
          search(part);
          steps.pop();
        }
      }
    };
    for (const value of values) search(value);
  }

  searchState({ objects, outputs }: State): void {
    for (const object of objects) this.search(objectId(object), object.value);
    for (const { name, value } of outputs) this.search("output", new Map([[name, value]]));
  }

  judge(document: Fields, objects: readonly ResourceObject[]): JudgedJson {
    // The resources, outputs and variables have been searched under their own names. This covers all the rest.
    if (this.#masked.size === 0) this.search("", document);
    const uncertain = [...this.#uncertain.values()];
    const reasons = new Map(objects.flatMap((one) => (one.maskedBecause ? [[objectId(one), one.maskedBecause]] : [])));
    const result = {
      json: writeJson(document),
      missing: [...this.missing],
      uncertain,
      masked: this.#masked.size > 0,
      maskedMore: Array.from(reasons, ([address, reason]) => ({ address, reason })),
    };
    // Doubts about one attribute are named first, since they are more exact than those about a whole resource.
    const doubts = uncertain.toSorted((a, b) => Number(a.path === "") - Number(b.path === ""));
    const lacks = Array.from(this.missing, (field) => `${field} is missing`);
    const said = [...new Set(doubts.map((one) => `${placeOf(one)}: ${one.reason}`)), ...lacks];
    const concerns: Concern[] = [];
    if (said.length > 0) {
      const first = doubts.find(({ address }) => address !== "configuration");
      concerns.push({
        code: "uncertain-json",
        message: `its JSON could differ from that of \`tofu show -json\`. ${few(said, "; ")}`,
        hint: first
          ? `to settle ${placeOf(first)}, run \`tofu providers schema -json > schemas.json\` where the plan was made, and pass --schemas schemas.json`
          : "use `tofu show -json` for this plan, or accept uncertain-json if no policy reads what is missing",
      });
    }
    if (result.masked) {
      concerns.push({
        code: "masked-json",
        message: `a policy cannot judge a masked value, and these would be masked: ${few([...this.#masked], ", ")}`,
        hint: "pass --show-sensitive and no --mask, and keep the JSON out of logs",
      });
    }
    return { result, concerns };
  }

  #pathWithinLimit(address: string, steps: readonly Step[]): string {
    const path = pathText(steps);
    this.#size += address.length + path.length;
    checkSize("its summary", this.#size, MAX_SUMMARY_BYTES);
    return path;
  }
}

/** Names a place only as far as its attribute, since a map's keys further down may be secret. */
function placeOf({ address, path }: { address: string; path: string }): string {
  return [address, /^[\w-]+/.exec(path)?.[0] ?? []].flat().join(".");
}

function few(all: readonly string[], separator: string): string {
  return [...all.slice(0, NAMED), ...(all.length > NAMED ? [`and ${all.length - NAMED} more`] : [])].join(separator);
}
