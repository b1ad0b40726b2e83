import type { ErrorReport } from "../core/error-report.ts";
import type { Call } from "../core/plugins.ts";
import { inParallel } from "../inventory/parallel.ts";
import type { StateRef } from "../inventory/reference.ts";
import { everyVersion } from "../inventory/versions.ts";
import { statusOf } from "./audit/examine.ts";
import type { AuditResult, Status } from "./audit/result.ts";

export interface HistoryEntry {
  readonly type: "version";
  /** What `restore` takes. */
  readonly version: string;
  readonly time: string | null;
  readonly current: boolean;
  readonly archived: boolean;
  readonly status: Status;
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

/** A state's versions and archive copies, the current one first and then the newest. */
export async function history(state: StateRef, call: Call): Promise<HistoryEntry[]> {
  const all = await everyVersion(state, call);
  const audited = new Map<StateRef, AuditResult>();
  const record = async (ref: StateRef): Promise<unknown> => audited.set(ref, await statusOf(ref, call));
  const refs = all.map(({ ref }) => ref);
  for await (const _ of inParallel(refs, call, record));
  call.signal?.throwIfAborted();
  const entries = all.map((version) => ({ ...(audited.get(version.ref) as AuditResult), version }));
  const own = entries.find(({ version }) => version.current)?.lineage;
  return entries.map(({ version: { id, time, current, archived }, status, serial, lineage, error }) => ({
    type: "version",
    version: id,
    time: time?.toISOString() ?? null,
    current,
    archived,
    status,
    serial,
    lineage,
    foreign: Boolean(own && lineage && lineage !== own),
    error,
  }));
}
