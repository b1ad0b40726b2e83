import { PLAINTEXT, type RingKey } from "../../config/key-ring.ts";
import { memo } from "../../core/memo.ts";
import { type Accepting, findingsFor } from "../../deployments/acceptance.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { nameOfReader } from "../../inventory/owning/readers.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import { type Coverage, coverageReport } from "../report.ts";
import { chainOf, type Home, isEditable, ownKeys } from "./home.ts";
import { type Find, findNeeds, type KeyNeed } from "./needs.ts";
import { lackingKey, servingTarget } from "./readers.ts";
import { editedIn, type Link, survey } from "./survey.ts";

export interface ListedKey {
  readonly name: string;
  /** Of its key provider. Null for plaintext. */
  readonly keyProvider: string | null;
  /** A key for "reading" opens only other modules' states. */
  readonly role: "primary" | "fallback" | "reading";
  readonly neededBy: readonly KeyNeed[];
}

export interface DeploymentKeys {
  readonly type: "deployment";
  readonly deployment: string;
  /** The file of its `encryption` block. Null where it has none. */
  readonly location: string | null;
  readonly keys: readonly ListedKey[];
  /** The words that follow `tofucrypt` in its next command. Null where no change of keys is under way. */
  readonly next: string | null;
}

export interface KeysSummary extends Coverage {
  readonly type: "summary";
  readonly deployments: number;
  /** The next command of the deployment which is furthest behind. */
  readonly next: string | null;
}

const ORDER = ["key add", "key use", "migrate", "scrub", "audit", "key remove"];

/** Yields each deployment's keys with what needs them, and then a summary. It changes nothing. */
export async function* listKeys(
  inventory: Inventory,
  call: BatchOptions & Accepting & { readonly find: Find },
): AsyncGenerator<DeploymentKeys | KeysSummary> {
  const found = await call.find(inventory, { mayBeEmpty: true });
  // A deployment that fails is among the audit's gaps, unless there is no other.
  const deployments = editedIn(found).filter((each) => !found.failures.some(({ deployment }) => deployment === each));
  const failures = deployments.length > 0 ? [] : found.failures;
  const fleet = await survey(inventory, { ...found, deployments, failures }, call);
  const { all, gaps } = await findNeeds(inventory, call.find, fleet.owners, { ...call, isDeep: true });
  const needs = new Map<string, KeyNeed[]>();
  for (const { deployment, key, location, kind } of all)
    memo(needs, `${deployment}\0${key}`, () => []).push({ location, kind });
  for (const link of fleet.links)
    for (const name of keysReadWith(link))
      memo(needs, `${link.reader.deployment.name}\0${name}`, () => []).push({
        location: nameOfReader(link.reader),
        kind: "reader",
      });

  const results: DeploymentKeys[] = [];
  const lacking = new Map<string, Set<Home | undefined>>();
  const isLacking = (home: Home, name: string): boolean =>
    memo(lacking, name, () => new Set(lackingKey(fleet, name).map(({ owner }) => owner?.home))).has(home);
  for (const home of fleet.owners) {
    const { place, ring, deployments } = home;
    const own = ownKeys(home);
    const primary = ring.chains.has("state") ? own[0]?.name : PLAINTEXT;
    for (const { name: deployment, site } of deployments) {
      const listed = (name: string, key: RingKey | undefined): [string, ListedKey] => {
        const role = name === primary ? "primary" : own.some((each) => each.name === name) ? "fallback" : "reading";
        const neededBy = [deployment, ...(role === "fallback" ? [null] : [])].flatMap(
          (each) => needs.get(`${each}\0${name}`) ?? [],
        );
        return [
          name,
          {
            name,
            keyProvider: name === PLAINTEXT ? null : ((key?.providers[0] ?? key?.declared)?.type ?? null),
            role,
            neededBy,
          },
        ];
      };
      const used = [...own, ...[...ring.chains.values()].flat().flatMap((method) => ring.keys.get(method) ?? [])];
      const hasPlaintext = primary === PLAINTEXT || needs.has(`${deployment}\0${PLAINTEXT}`);
      const keys = [
        ...new Map([
          ...used.map((key) => listed(key.name, key)),
          ...(hasPlaintext ? [listed(PLAINTEXT, undefined)] : []),
        ]).values(),
      ];
      const location = !isEditable(place) ? place.label : ring.chains.size > 0 ? site.files.label(place.path) : null;
      results.push({ type: "deployment", deployment, location, keys, next: nextOf(home, keys, isLacking) });
    }
  }
  yield* results.sort((a, b) => (a.deployment < b.deployment ? -1 : 1));

  const findings = findingsFor(inventory, call);
  for (const { location, reason, hint } of gaps)
    findings.add({ code: "not-covered", message: reason, hint }, { location });
  const rank = (next: string): number => ORDER.findIndex((start) => next.startsWith(start));
  const [next = null] = results.flatMap((each) => each.next ?? []).sort((a, b) => rank(a) - rank(b));
  yield {
    type: "summary",
    deployments: results.length,
    next,
    ...coverageReport({ failures: [], notCovered: [] }, findings),
  };
}

/** The reader's keys that its state's owner has too. For a state outside the run, all that the reader tries. */
function keysReadWith({ reader, home, owner }: Link): string[] {
  const keys =
    (home && chainOf(home, servingTarget(home, reader)))?.flatMap((method) => home?.ring.keys.get(method) ?? []) ?? [];
  const [primary] = owner ? ownKeys(owner.home) : [];
  return keys
    .filter(({ metaKeys }) => !owner || String(metaKeys) === String(primary?.metaKeys ?? []))
    .map(({ name }) => name);
}

function nextOf(
  home: Home,
  keys: readonly ListedKey[],
  isLacking: (home: Home, name: string) => boolean,
): string | null {
  const primary = keys.find(({ role }) => role === "primary")?.name ?? PLAINTEXT;
  const others = keys.filter(({ name }) => name !== primary);
  const kinds = (some: readonly ListedKey[]): string[] =>
    some.flatMap(({ neededBy }) => neededBy.map(({ kind }) => kind));
  const fallbacks = others.filter(({ role }) => role === "fallback");
  // `key add` declares a key after the others. One that came later than the primary, and has no file yet, is the next.
  const order = [...home.ring.keys.values()].map(({ name }) => name);
  const isUnused = (key: ListedKey): boolean => kinds([key]).every((kind) => kind === "reader");
  const coming = fallbacks.findLast(
    (key) => key.name !== PLAINTEXT && isUnused(key) && order.indexOf(key.name) > order.indexOf(primary),
  );
  if (isLacking(home, coming?.name ?? primary)) return `key add ${coming?.name ?? primary}`;
  if (coming) return `key use ${coming.name}`;
  const left = kinds(others);
  if (primary === PLAINTEXT) {
    if (fallbacks.length === 0) return null;
    // Old versions and archive copies stay encrypted, and keep the key.
    if (left.includes("state") || left.includes("plan")) return "migrate --to-plaintext";
    return fallbacks.every(isUnused) ? `key remove ${fallbacks[0]?.name}` : null;
  }
  const isAllowed = others.every((key) => key.role === "fallback" || isUnused(key));
  if (["state", "plan", "copy"].some((kind) => left.includes(kind)))
    return isAllowed ? "migrate" : "migrate --from-plaintext";
  if (left.includes("version")) return "scrub";
  if (left.includes("elsewhere")) return "audit";
  return fallbacks[0] ? `key remove ${fallbacks[0].name}` : null;
}
