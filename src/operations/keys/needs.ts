import { type KeyRing, PLAINTEXT } from "../../config/key-ring.ts";
import { fails } from "../../core/findings.ts";
import type { Accepting } from "../../deployments/acceptance.ts";
import type { Discovery, Selection } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import type { NotCovered } from "../../inventory/reference.ts";
import { audit } from "../audit/audit.ts";
import { type AuditResult, couldNotJudge, placeOf } from "../audit/result.ts";
import type { Home } from "./home.ts";

/** Finds what the run's locations stand for, in this inventory. */
export type Find = (inventory: Inventory, selection: Selection) => Promise<Discovery>;

/** Something that opens only as long as its deployment has a key. */
export interface KeyNeed {
  readonly location: string;
  /** No command rewrites what is "elsewhere": in git, in an archive or a backup folder, or unclaimed in a bucket. */
  readonly kind: "state" | "plan" | "copy" | "version" | "elsewhere" | "reader";
}

export interface Needs {
  readonly all: readonly (KeyNeed & { readonly key: string; readonly deployment: string | null })[];
  /** What was not examined, and so may need any key. */
  readonly gaps: readonly NotCovered[];
}

/** Audits the run, and tells which key each file needs. With `isDeep` false it leaves out git and other teams' states. */
export async function findNeeds(
  inventory: Inventory,
  find: Find,
  owners: readonly Home[],
  { isDeep, ...call }: BatchOptions & Accepting & { readonly isDeep: boolean },
): Promise<Needs> {
  const discovery = await find(inventory, { readOnly: true, deleted: true, unclaimed: isDeep, mayBeEmpty: true });
  const rings = new Map(
    owners.flatMap(({ deployments, ring }) => deployments.map(({ name }) => [name, ring] as const)),
  );
  const [all, gaps] = [[] as Needs["all"][number][], [] as NotCovered[]];
  const depth = isDeep ? {} : { gitHistory: false, unclaimed: false };
  for await (const result of audit(inventory, discovery, { ...call, ...depth, ownKeysSuffice: true })) {
    if (result.type === "summary") {
      for (const { locations, message, hint } of result.findings.filter(
        (each) => each.code === "not-covered" && fails(each, false),
      ))
        gaps.push(...locations.map((location) => ({ location, reason: message, hint: hint ?? undefined })));
      continue;
    }
    const { location, deployment, error, status } = result;
    const own = deployment === null ? [...new Set(rings.values())] : [rings.get(deployment) ?? []].flat();
    const keys = keysOf(result, own);
    all.push(...keys.map((key) => ({ location, kind: kindOf(result), key, deployment })));
    if (keys.length === 0 && (couldNotJudge(result) || status === "mid-rewrite"))
      gaps.push({
        location,
        reason: error?.message ?? "a rewrite of it was interrupted",
        hint: error?.hint ?? undefined,
      });
  }
  return { all, gaps };
}

/** A file that did not open may need each key whose metadata it has, since that key's value may be wrong here. */
function keysOf(result: AuditResult, rings: readonly KeyRing[]): string[] {
  const { status, method, keyProviders, accepted, unclaimed } = result;
  // Plaintext needs a method only where tofu may be given it.
  if (status === "plaintext")
    return rings.length === 0 || accepted !== null || kindOf(result) === "elsewhere" ? [] : [PLAINTEXT];
  const keys = rings.flatMap((ring) => [...ring.keys.values()]);
  const needed = keys.filter(({ method: own, metaKeys }) =>
    method
      ? own === method
      : !unclaimed && metaKeys.length > 0 && metaKeys.every((name) => keyProviders.includes(name)),
  );
  return [...new Set(needed.map(({ name }) => name))];
}

function kindOf(result: AuditResult): KeyNeed["kind"] {
  const place = placeOf(result);
  if (result.unclaimed || place === "git" || place === "container") return "elsewhere";
  return place === "version" ? "version" : result.copyOf ? "copy" : (result.kind ?? "state");
}
