import { about } from "../core/errors.ts";
import type { Finding } from "../core/findings.ts";
import type { Call } from "../core/plugins.ts";
import type { LeftLock } from "../core/run-locks.ts";
import { isByRecovery } from "../engine/engine.ts";
import { type Plaintext, recognise } from "../format/recognise.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { decrypt, storedBytes } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import { store } from "../preflight/goals/replace.ts";
import { requireState } from "../preflight/goals/succession.ts";
import type { Source } from "../preflight/key.ts";
import { type JobCall, runOne } from "./batch.ts";

export interface PushResult {
  readonly location: string;
  readonly deployment: string;
  readonly dryRun: boolean;
  readonly outcome: "stored" | "identical";
  readonly serial: number | null;
  readonly previousSerial: number | null;
  /** Where the replaced state is kept, encrypted. */
  readonly replacedCopy: string | null;
  /** Our lock, if it may stay. The outcome says only what happened to the state. */
  readonly locksLeft: readonly LeftLock[];
  readonly notes: readonly string[];
  readonly findings: readonly Finding[];
}

/** Stores the state in `source`, plain or encrypted, at `destination` under today's key. */
export async function push(
  inventory: Inventory,
  source: StateRef,
  destination: StateRef,
  call: JobCall,
  isRestore = false,
): Promise<PushResult> {
  const { state, envelope } = await readSource(source, destination, call);
  const goal = store(state, envelope, isRestore);
  const { task, effect, notes, findings } = await runOne(inventory, destination, goal, call);
  const { action, serial, copy = null } = effect;
  return {
    location: destination.label,
    deployment: destination.claim.deployment.name,
    dryRun: call.dryRun === true,
    outcome: action.op === "replace" ? "stored" : "identical",
    serial: number(serial ?? (action.op === "replace" ? action.next : task.found)?.serial),
    previousSerial: number(task.found?.serial),
    replacedCopy: copy,
    locksLeft: call.locks.list(),
    notes,
    findings,
  };
}

/** The state to be stored, opened with the destination's keys. Errors begin with the source's label. */
export async function readSource(
  source: Pick<StateRef, "label" | "read">,
  { claim }: StateRef,
  { signal }: Call,
): Promise<{ state: Plaintext; envelope: Source | undefined }> {
  try {
    const file = recognise(await storedBytes(source, { signal }));
    if (file.kind !== "envelope") return { state: requireState(file), envelope: undefined };
    const opened = await decrypt({ ...claim, live: false }, file, {
      signal,
      copies: "states",
      // With the recovery key, nobody should wait for a service that is lost.
      everyMember: !claim.deployment.runtime.context("").recoveryKey,
    });
    const envelope = {
      meta: file.meta,
      hasPrimaryKey: !opened.usedFallback,
      isByRecovery: isByRecovery(opened),
      wrongPassphrases: opened.group?.wrongPassphrases ?? [],
    };
    return { state: requireState(opened.plaintext), envelope };
  } catch (error) {
    throw about(source.label, error);
  }
}

function number(serial: bigint | undefined): number | null {
  return serial === undefined ? null : Number(serial);
}
