import { toUtf8 } from "../../core/bytes.ts";
import type { LockHolder } from "../../core/store.ts";
import { Locked } from "../lock-info.ts";
import type { Session } from "./session.ts";
import type { Place } from "./settings.ts";

// A state's lock is the advisory lock on its row's id. While it has no row, the table's creation lock stands in.

/** Who else holds one of the advisory locks in $1. */
const HOLDER = `
  SELECT pid, usename, application_name FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_stat_activity USING (pid)
  WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND pid <> pg_backend_pid()
    AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
    AND (classid::bigint << 32 | objid::bigint) = ANY ($1::bigint[])`;

/** Minus the FNV-1 hash of the table's name, and the -1 that OpenTofu 1.9 takes. */
export function creationKeys({ schema, table }: Pick<Place, "schema" | "table">): number[] {
  const hash = toUtf8(`${schema}\0${table}`).reduce((sum, byte) => Math.imul(sum, 0x01000193) ^ byte, 0x811c9dc5);
  return [-(hash >>> 0), -1];
}

export async function lockRow(session: Session, place: Place, id: string): Promise<void> {
  await take(session, id);
  // A run that created this row holds only the creation lock. Looking, unlike taking it, holds no other run off.
  const creator = await holderOf(session, creationKeys(place));
  if (creator) throw new Locked(creator);
}

export async function lockCreation(session: Session, place: Place): Promise<void> {
  for (const key of creationKeys(place)) await take(session, key);
}

export async function unlockCreation(session: Session, place: Place): Promise<void> {
  await session.query("SELECT pg_advisory_unlock(key) FROM unnest($1::bigint[]) AS key", [creationKeys(place)]);
}

async function take(session: Session, key: string | number): Promise<void> {
  const [row] = await session.query<{ taken: boolean }>("SELECT pg_try_advisory_lock($1::bigint) AS taken", [key]);
  if (!row?.taken) throw new Locked((await holderOf(session, [key])) ?? {});
}

export async function holderOf(session: Session, keys: (string | number)[]): Promise<LockHolder | undefined> {
  const [row] = await session.query<{ pid: number; usename?: string; application_name?: string }>(HOLDER, [keys]);
  return row && { who: `${row.usename ?? "a role"} in server process ${row.pid}`, operation: row.application_name };
}
