import { about } from "../core/errors.ts";
import type { Finding } from "../core/findings.ts";
import type { Call } from "../core/plugins.ts";
import { type Plaintext, type Recognised, recognise } from "../format/recognise.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { decrypt, storedBytes } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import { store } from "../preflight/goals/replace.ts";
import { requireState } from "../preflight/goals/succession.ts";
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
  const { file, state, hasPrimaryKey } = await readState(source, destination, call).catch((error) =>
    Promise.reject(about(source.label, error)),
  );
  const goal = store(state, file.kind === "envelope" ? { meta: file.meta, hasPrimaryKey } : undefined, isRestore);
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
    notes,
    findings,
  };
}

/** A source is opened with the destination's keys. */
async function readState(
  source: StateRef,
  { claim }: StateRef,
  call: Call,
): Promise<{ file: Recognised; state: Plaintext; hasPrimaryKey: boolean }> {
  const file = recognise(await storedBytes(source, call));
  const opened = file.kind === "envelope" ? await decrypt(claim, file, call) : undefined;
  return { file, state: requireState(opened?.plaintext ?? file), hasPrimaryKey: opened?.usedFallback === false };
}

function number(serial: bigint | undefined): number | null {
  return serial === undefined ? null : Number(serial);
}
