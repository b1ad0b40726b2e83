import { randomUUID } from "node:crypto";
import { hostname, userInfo } from "node:os";
import { TofucryptError } from "../core/errors.ts";
import { decodeJson, encodeJson, readFields } from "../core/json.ts";
import { commandLine } from "../core/printable.ts";
import type { LockHolder } from "../core/store.ts";

export const OUR_OPERATION = "tofucrypt";

/** How `tofucrypt unlock` is to find a state: by its label, or by these words. */
export type Place = string | readonly string[];

/**
 * `force-unlock` on DynamoDB serialises the info again and needs the same bytes, so the fields are OpenTofu's, in its
 * order, and the time has no fraction.
 */
export function newLockInfo(path: string, id: string = randomUUID()): { id: string; bytes: Uint8Array } {
  const created = new Date().toISOString().replace(/\.\d+Z$/, "Z");
  const info = { ID: id, Operation: OUR_OPERATION, Info: "", Who: who(), Version: "", Created: created, Path: path };
  return { id, bytes: encodeJson(info) };
}

export function readLockInfo(info: Uint8Array | string | undefined): LockHolder {
  const shape = { id: "string", who: "string", operation: "string", created: "string" } as const;
  return (info && readFields(decodeJson(info), shape)) || {};
}

export function describeHolder({ id, who, operation, created }: LockHolder): string {
  const seconds = Math.max(0, Math.round((Date.now() - Date.parse(created ?? "")) / 1000));
  const facts = [operation?.replace(/^OperationType/, "").slice(0, 80), id && `lock ID ${id.slice(0, 80)}`].filter(
    Boolean,
  );
  const since = Number.isNaN(seconds) ? "" : ` for ${age(seconds)}`;
  return `${who?.slice(0, 200) || "an unknown holder"}${since}${facts.length > 0 ? ` (${facts.join(", ")})` : ""}`;
}

/** `place` is given where a lock can outlive its holder, and be lifted. */
export function lockedBy(holder: LockHolder, place?: Place): TofucryptError {
  const orphanHint =
    place && holder.id && `if that run has died, remove the lock with\n${unlockCommand(holder.id, place)}`;
  const hint = `wait for that run, or allow time with --lock-timeout 5m${orphanHint ? `; ${orphanHint}` : ""}`;
  return new TofucryptError("locked", `it is locked by ${describeHolder(holder)}`, { hint });
}

export function stuckLock(id: string, place: Place, cause: unknown): TofucryptError {
  return new TofucryptError("service", `our lock could not be released; its ID is ${id}`, {
    details: cause instanceof TofucryptError ? [cause.message] : [],
    hint: `lift it with\n${unlockCommand(id, place)}`,
  });
}

/** A request for the lock got no answer, and may still be granted. `cause` is what failed, if anything did. */
export function lateLock(id: string, place: Place, cause?: unknown): TofucryptError {
  const doubt = `we could not tell whether a request for our lock was granted, or still will be; its ID is ${id}`;
  const advice = `if the state stays locked, remove the lock with\n${unlockCommand(id, place)}`;
  if (!(cause instanceof TofucryptError)) return new TofucryptError("service", doubt, { hint: advice });
  // Not "locked": a caller that waits for the holder would pass over this error.
  return new TofucryptError("service", cause.message, {
    details: [...cause.details, doubt],
    hint: cause.hint && cause.code !== "locked" ? `${cause.hint}\n${advice}` : advice,
  });
}

export function lateLockNote(id: string, place: Place): string {
  return `a request for our lock got no answer and may still be granted; if the state stays locked, run ${unlockCommand(id, place)}`;
}

function unlockCommand(id: string, place: Place): string {
  return commandLine("tofucrypt", "unlock", id, ...[place].flat());
}

export function changedMeanwhile(): TofucryptError {
  return new TofucryptError("conflict", "it changed while we worked on it, so it was left as it is now", {
    hint: "another program writes to it without taking the lock. Run the command again when that program has ended",
  });
}

function age(seconds: number): string {
  if (seconds < 120) return `${seconds} seconds`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} minutes`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} hours` : `${Math.floor(seconds / 86_400)} days`;
}

function who(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container's user may have no name.
    return `@${hostname()}`;
  }
}
