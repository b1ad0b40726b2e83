import type { Concern, Findings } from "../core/findings.ts";
import { memo } from "../core/memo.ts";
import type { LockHolder } from "../core/store.ts";
import { type BatchOptions, inParallel } from "../inventory/parallel.ts";
import { originalOf, type StateRef, subjectOf } from "../inventory/reference.ts";
import { describeHolder, orphanHint } from "../stores/lock-info.ts";
import type { WriteCall } from "../transaction/call.ts";
import { unlockPlace } from "../transaction/lock.ts";

/** For a run that takes no lock: notes those that are held, once for each holder. One that cannot be read is left out. */
export async function noteHeldLocks(
  findings: Findings,
  refs: readonly StateRef[],
  call: BatchOptions & Pick<WriteCall, "batchPlace">,
): Promise<void> {
  const states = refs.flatMap((ref) => (originalOf(ref) === undefined ? { ref, group: ref.label, size: 0 } : []));
  const ask = async ({ ref }: { ref: StateRef }): Promise<[StateRef, LockHolder | undefined]> => [
    ref,
    await ref.slot?.store.heldBy?.(ref.slot.name, call).catch(() => undefined),
  ];
  const held: [StateRef, LockHolder][] = [];
  for await (const [ref, holder] of inParallel(states, call, ask)) if (holder) held.push([ref, holder]);

  const concerns = new Map<string, Concern>();
  for (const [ref, holder] of held.sort(([a], [b]) => (a.label < b.label ? -1 : 1))) {
    const batchPlace = holder.run && call.batchPlace;
    const isLiftable = ref.slot?.store.orphans && !ref.slot.store.onDisk;
    const concern = memo(
      concerns,
      batchPlace ? (holder.run as string) : ref.label,
      (): Concern => ({
        code: "locked",
        message: `it is locked by ${describeHolder(holder)}`,
        hint: isLiftable && holder.id ? orphanHint(holder.id, batchPlace || unlockPlace(ref)) : undefined,
      }),
    );
    findings.add(concern, subjectOf(ref));
  }
}
