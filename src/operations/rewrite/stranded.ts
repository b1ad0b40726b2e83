import { TofucryptError } from "../../core/errors.ts";
import { recognise } from "../../format/recognise.ts";
import { nameOfReader, type Readers, tryReader, unchecked } from "../../inventory/owning/readers.ts";
import { type BatchOptions, inParallel } from "../../inventory/parallel.ts";
import type { NotCovered, StateRef } from "../../inventory/reference.ts";
import { migrateFile, rewriteFile, type StepCall } from "./steps.ts";

/** Rehearses the write of each state that has readers, and tries each reader on what would be stored. */
export async function strandedReaders(
  readers: Readers,
  call: StepCall & BatchOptions,
): Promise<{ warnings: string[]; notCovered: NotCovered[] }> {
  const found = { warnings: [] as string[], notCovered: [...readers.unchecked] };
  async function rehearse(state: StateRef): Promise<void> {
    const written: Uint8Array[] = [];
    try {
      // A fresh key under the same method strands nobody, so this holds for `rotate` too.
      await rewriteFile(state, migrateFile, {
        ...call,
        keepCopy: undefined,
        dryRun: true,
        onDropped: (bytes) => written.push(bytes),
      });
    } catch (error) {
      // The real run reports it.
      if (!(error instanceof TofucryptError)) call.signal?.throwIfAborted();
    }
    for (const bytes of written.slice(-1)) {
      for (const reader of readers.of.get(state) ?? []) {
        const verdict = await tryReader(reader, recognise(bytes), call);
        if (verdict.kind === "unchecked") found.notCovered.push(unchecked(reader, verdict.reason));
        if (verdict.kind === "cannot")
          found.warnings.push(`${nameOfReader(reader)} will not be able to open ${state.label}: ${verdict.reason}`);
      }
    }
  }
  const attempt = (state: StateRef): Promise<void> =>
    rehearse(state).catch((error) => (call.signal?.aborted ? undefined : Promise.reject(error)));
  for await (const _ of inParallel([...readers.of.keys()], call, attempt));
  found.warnings.sort();
  return found;
}
