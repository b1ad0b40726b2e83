import { about } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import { type Plaintext, type Recognised, recognise } from "../format/recognise.ts";
import { decrypt, storedBytes } from "../inventory/read.ts";
import type { StateRef } from "../inventory/reference.ts";
import { type Guards, requireState } from "../transaction/admit.ts";
import type { WriteCall } from "../transaction/intent.ts";
import { transact } from "../transaction/transaction.ts";

export interface PushResult {
  readonly location: string;
  readonly deployment: string;
  readonly outcome: "stored" | "identical";
  readonly serial: number | null;
  readonly previousSerial: number | null;
  /** Where the replaced state is kept, encrypted. */
  readonly replacedCopy: string | null;
  readonly notes: readonly string[];
}

/** Stores the state in `source`, plain or encrypted, at `destination` under today's key, behind the guards. */
export async function push(source: StateRef, destination: StateRef, call: WriteCall & Guards): Promise<PushResult> {
  const { file, state } = await readState(source, destination, call).catch((error) =>
    Promise.reject(about(source.label, error)),
  );
  return transact(destination, { ...call, create: true }, async (transaction): Promise<PushResult> => {
    const write = await transaction.prepare({ kind: "supersede", guards: call, source: file });
    const current = await transaction.contents();
    call.signal?.throwIfAborted();
    const { stored, copy } = await write.commit(state);
    const isNew = current
      ? []
      : ["there was no state here before; if you expected one, check the workspace and location"];
    return {
      location: destination.label,
      deployment: destination.claim.deployment.name,
      outcome: stored ? "stored" : "identical",
      serial: number((stored ?? current)?.serial),
      previousSerial: number(current?.serial),
      replacedCopy: (!call.dryRun && copy) || null,
      notes: [...transaction.notes, ...isNew, ...(stored ? write.warnings : [])],
    };
  }).catch((error) => Promise.reject(about(destination.label, error)));
}

/** A source is opened with the destination's keys. */
async function readState(
  source: StateRef,
  { claim }: StateRef,
  call: Call,
): Promise<{ file: Recognised; state: Plaintext }> {
  const file = recognise(await storedBytes(source, call));
  return { file, state: requireState(file.kind === "envelope" ? (await decrypt(claim, file, call)).plaintext : file) };
}

function number(serial: bigint | undefined): number | null {
  return serial === undefined ? null : Number(serial);
}
