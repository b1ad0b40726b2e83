import { createHash, randomUUID } from "node:crypto";
import { hostname, userInfo } from "node:os";
import { refusal, TofucryptError } from "../core/errors.ts";
import { decodeJson, encodeJson, readFields } from "../core/json.ts";
import { newRunId, runOf, unlockCommand } from "../core/run-locks.ts";
import type { LockHolder } from "../core/store.ts";

export const OUR_OPERATION = "tofucrypt";

/** The words that lead `tofucrypt unlock` to a state. */
export type Place = readonly string[];

/** The ID of a run's lock on `subject`. It can be derived again later, since Azure confirms an ID but never tells one. */
export function lockId(run: string = newRunId(), subject: string = randomUUID()): string {
  return run.slice(0, -6) + createHash("sha256").update(subject).digest("hex").slice(0, 6);
}

/**
 * `force-unlock` on DynamoDB serialises the info again and needs the same bytes, so the fields are OpenTofu's, in its
 * order, and the time has no fraction. `Info` names the run where the server chooses the ID.
 */
export function newLockInfo(path: string, id: string, Info = ""): { id: string; bytes: Uint8Array } {
  const created = new Date().toISOString().replace(/\.\d+Z$/, "Z");
  const info = { ID: id, Operation: OUR_OPERATION, Info, Who: who(), Version: "", Created: created, Path: path };
  return { id, bytes: encodeJson(info) };
}

export function readLockInfo(text: Uint8Array | string | undefined, runIn: "id" | "info" = "id"): LockHolder {
  const shape = { id: "string", who: "string", operation: "string", created: "string", info: "string" } as const;
  const fields = (text && readFields(decodeJson(text), shape)) || {};
  const { info: _, ...holder } = fields;
  // Some servers keep no operation.
  const run = (holder.operation || OUR_OPERATION) === OUR_OPERATION ? runOf(fields[runIn]) : undefined;
  return run ? { ...holder, run } : holder;
}

export function describeHolder({ id, who, operation, created }: LockHolder): string {
  const seconds = Math.max(0, Math.round((Date.now() - Date.parse(created ?? "")) / 1000));
  const facts = [operation?.replace(/^OperationType/, "").slice(0, 80), id && `lock ID ${id.slice(0, 80)}`].filter(
    Boolean,
  );
  const since = Number.isNaN(seconds) ? "" : ` for ${age(seconds)}`;
  return `${who?.slice(0, 200) || "an unknown holder"}${since}${facts.length > 0 ? ` (${facts.join(", ")})` : ""}`;
}

/** Somebody else has the lock. */
export class Locked extends TofucryptError {
  readonly holder: LockHolder;
  /** The lock can outlive its holder, and `unlock` can lift it. */
  readonly isLiftable: boolean;

  constructor(holder: LockHolder, place?: Place, idToLift: string | undefined = holder.id) {
    const advice = place && idToLift && `; ${orphanHint(idToLift, place)}`;
    super("locked", `it is locked by ${describeHolder(holder)}`, {
      hint: `wait for that run, or allow time with --lock-timeout 5m${advice || ""}`,
    });
    this.holder = holder;
    this.isLiftable = Boolean(advice);
  }
}

export function orphanHint(id: string, place: Place): string {
  return `if that run has died, unlock it with\n${unlockCommand(id, place)}`;
}

/** A lock of ours may have been left behind. The state itself may have been written all the same. */
export class LockLeft extends TofucryptError {
  readonly id: string;
  /** What failed, if anything did. */
  readonly failure: unknown;

  constructor(message: string, id: string, place: Place, failure: unknown) {
    const details = failure instanceof TofucryptError ? [failure.message] : [];
    super("service", message, { details, hint: `if the state stays locked, run\n${unlockCommand(id, place)}` });
    this.id = id;
    this.failure = failure;
  }
}

export function stuckLock(id: string, place: Place, failure: unknown): LockLeft {
  return new LockLeft("our lock could not be released", id, place, failure);
}

export function lateLock(id: string, place: Place, failure?: unknown): LockLeft {
  if (failure instanceof LockLeft) return failure;
  return new LockLeft("a request for our lock got no answer, and may still be granted", id, place, failure);
}

export function lateLockNote(id: string, place: Place): string {
  return `a request for our lock got no answer and may still be granted; if the state stays locked, run ${unlockCommand(id, place)}`;
}

export function noSuchLock(): TofucryptError {
  return refusal(
    "it has no lock with this ID",
    "use the ID that the message about the lock gave; it may have been released",
  );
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
