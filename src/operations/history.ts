import type { ErrorReport } from "../core/error-report.ts";
import type { Call } from "../core/plugins.ts";
import { isAuthenticated, type Origin } from "../format/archive-copy.ts";
import { RECOVERY } from "../format/key-group.ts";
import { forEachInParallel } from "../inventory/parallel.ts";
import type { StateRef } from "../inventory/reference.ts";
import { everyVersion } from "../inventory/versions.ts";
import { statusOf } from "./audit/examine.ts";
import type { AuditResult, Status } from "./audit/result.ts";

export interface HistoryEntry {
  readonly type: "version";
  /** What `restore` takes. */
  readonly version: string;
  /** When it was written. For an archive copy that does not record this, when the copy was made. */
  readonly time: string | null;
  readonly current: boolean;
  readonly archived: boolean;
  readonly status: Status;
  /** For an archive copy: what it records of its original. */
  readonly origin: Origin | null;
  /** Whether its writer had a key of the state. Null where that is not known, as for what did not open. */
  readonly authenticated: boolean | null;
  /** For an unreadable version, what its envelope claims. */
  readonly serial: number | null;
  readonly lineage: string | null;
  /** Its lineage is not the current state's. */
  readonly foreign: boolean;
  readonly error: ErrorReport | null;
}

export interface HistorySummary {
  readonly type: "summary";
  readonly location: string;
  readonly deployment: string;
  readonly versions: number;
}

/** A state's versions and archive copies, the current one first and then the newest of each. */
export async function history(state: StateRef, call: Call): Promise<HistoryEntry[]> {
  const all = await everyVersion(state, call);
  const audited = new Map<StateRef, AuditResult>();
  const record = async (ref: StateRef): Promise<unknown> => audited.set(ref, await statusOf(ref, call));
  const refs = all.map(({ ref }) => ref);
  await forEachInParallel(refs, call, record);
  call.signal?.throwIfAborted();
  const entries = all.map((version) => ({ ...(audited.get(version.ref) as AuditResult), version }));
  const own = entries.find(({ version }) => version.current)?.lineage;
  const timeOf = ({ origin, version }: (typeof entries)[number]): string | null =>
    origin?.written ?? origin?.archived ?? version.time?.toISOString() ?? null;
  // The store's own order holds among its versions, whose times may be equal.
  const copies = entries.filter(({ version }) => version.archived);
  copies.sort((a, b) => Date.parse(timeOf(b) ?? "") - Date.parse(timeOf(a) ?? ""));
  return [...entries.filter(({ version }) => !version.archived), ...copies].map((entry) => {
    const { version, status, origin, serial, lineage, error } = entry;
    return {
      ...{ type: "version", version: version.id, time: timeOf(entry), current: version.current },
      ...{ archived: version.archived, status, origin, authenticated: authenticity(entry, version.archived) },
      ...{ serial, lineage, foreign: Boolean(own && lineage && lineage !== own), error },
    };
  });
}

function authenticity({ status, origin, key, members }: Omit<AuditResult, "version">, isCopy: boolean): boolean | null {
  const isByRecovery = key && members?.every((member) => member.type === RECOVERY || !member.key);
  if (status === "plaintext" || isByRecovery) return false;
  if (origin) return isAuthenticated(origin);
  return key && !isCopy ? true : null;
}
