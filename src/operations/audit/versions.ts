import { AccessDenied } from "../../core/errors.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import { forEachInParallel } from "../../inventory/parallel.ts";
import { gapFor, type NotCovered, type StateRef } from "../../inventory/reference.ts";
import { hasRemoteHistory, mayHaveLeftovers, versionRef, versionsOf } from "../../inventory/versions.ts";
import { examines } from "./depth.ts";
import type { AuditOptions } from "./examine.ts";

// The earlier versions of remote states. Those of local states are backups, which discovery has found as files.

const MAX_VERSIONS = 10_000;

/** Adds the earlier versions, or without history only the leftovers. */
export async function withVersions(discovery: Discovery, options: AuditOptions): Promise<Discovery> {
  const states = [...discovery.refs, ...(discovery.remains ?? [])];
  const isExpanded = (ref: StateRef): boolean =>
    hasRemoteHistory(ref) && (examines(options, "history") || mayHaveLeftovers(ref));
  const refs = states.filter((ref) => !isExpanded(ref));
  const [failures, notCovered] = [[...discovery.failures], [...discovery.notCovered]];
  let room = options.history ? Number.POSITIVE_INFINITY : MAX_VERSIONS;

  async function expand(ref: StateRef): Promise<void> {
    const { label: location } = ref;
    try {
      const versions = await versionsOf(ref, options);
      const old = versions.filter(({ current }) => !current);
      // A deleted state has no current version, so only its old versions are examined.
      if (old.length < versions.length || (old.length === 0 && ref.size !== 0)) refs.push(ref);
      for (const version of old.slice(0, Math.max(room, 0)))
        refs.push({ ...versionRef(ref, version), isUnnamed: true });
      room -= old.length;
      if (room < 0 && old.length > 0) notCovered.push({ location, ...TOO_MANY });
    } catch (error) {
      if (!(error instanceof AccessDenied)) return void failures.push({ label: location, error });
      refs.push(ref);
      notCovered.push(gapFor(location, "has old versions that could not be listed", withoutResource(error)));
    }
  }
  await forEachInParallel(states.filter(isExpanded), options, expand);
  for (const { label: location, slot } of options.history ? states : [])
    if (!slot?.store.history)
      notCovered.push({
        location,
        reason: "is in a backend that keeps no history that tofucrypt can read",
        isNote: true,
      });
  return { ...discovery, refs, failures, notCovered };
}

const TOO_MANY = {
  reason: `has old versions beyond the ${MAX_VERSIONS} that a run examines`,
  hint: "pass --history to examine them all",
};

/** Leaves the state's name out, so that one missing permission makes one finding. */
function withoutResource({ hint = "" }: AccessDenied): AccessDenied {
  return new AccessDenied("access denied", hint);
}

/** The copies that the backends keep, and that nobody can read. */
export async function copiesOutOfReach(states: readonly StateRef[], options: AuditOptions): Promise<NotCovered[]> {
  const gaps: NotCovered[] = [];
  async function ask({ slot, label }: StateRef): Promise<void> {
    try {
      const keeper = await slot?.store.history?.outOfReach?.(slot.name, options);
      if (!keeper) return;
      const hint = `if none can be exposed, accept not-covered for "*@${keeper.kind}" in the manifest`;
      gaps.push({ location: `${label}@${keeper.kind}`, reason: `cannot be read, and is kept by ${keeper.text}`, hint });
    } catch (error) {
      // Whoever may not list or read a state has been told so already.
      if (!(error instanceof AccessDenied)) gaps.push(gapFor(label, "may have copies that are out of reach", error));
    }
  }
  const asked = examines(options, "history") ? states.filter(({ slot }) => slot?.store.history?.outOfReach) : [];
  await forEachInParallel(asked, options, ask);
  return gaps;
}
