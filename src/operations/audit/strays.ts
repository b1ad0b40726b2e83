import type { Discovery } from "../../inventory/finding/discover.ts";
import { forEachInParallel } from "../../inventory/parallel.ts";
import type { StateRef } from "../../inventory/reference.ts";
import { type AuditOptions, statusOf } from "./examine.ts";
import { OldKeys } from "./old-keys.ts";
import { needsAttention } from "./result.ts";
import { withVersions } from "./versions.ts";

// The old versions of states that no module names, such as a deleted module's. No key here is known to be theirs.

/** Two hints for a finding about an unclaimed state. */
export const WHOSE =
  "if it is another environment's, give it a deployment in the manifest. Delete it if it is of no use, and exclude it if it is another team's";
export const SCRUB_BY_URL =
  "A deleted state's exposed versions go for good with `tofucrypt scrub URL --config FILE --no-lock-table --keep 0`, where FILE has your encryption block";

/** The versions that are plaintext or open with an old key. What cannot be listed or read is left for an audit to report. */
export async function exposedStrays(discovery: Discovery, { signal, concurrency }: AuditOptions): Promise<StateRef[]> {
  const options = { signal, concurrency };
  const { refs } = await discovery.unclaimed();
  const versions = (await withVersions({ ...discovery, refs, remains: [] }, options)).refs.filter(
    ({ versionOf }) => versionOf,
  );
  if (versions.length === 0) return [];
  const context = { oldKeys: await OldKeys.of(discovery) };
  const exposed: StateRef[] = [];
  const judge = async (ref: StateRef): Promise<unknown> =>
    needsAttention({ ...(await statusOf(ref, options, context)), unclaimed: true }) && exposed.push(ref);
  await forEachInParallel(versions, options, judge);
  return exposed;
}
