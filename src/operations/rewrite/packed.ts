import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import type { NotCovered } from "../../inventory/reference.ts";
import { CopyExaminer } from "../audit/copies.ts";
import { needsAttention } from "../audit/result.ts";

/** The copies in archives, logs and dumps that a rewrite leaves exposed. An interrupt ends the search quietly. */
export async function packedCopies(
  inventory: Inventory,
  { containers, ownership }: Discovery,
  { signal, concurrency }: BatchOptions,
): Promise<NotCovered[]> {
  const examiner = new CopyExaminer(inventory, { ownership }, { signal, concurrency });
  const left: NotCovered[] = [];
  try {
    for (const container of containers) {
      for (const { location, kind, status, findings } of (await examiner.inContainer(container)).filter(
        needsAttention,
      )) {
        const what = status === "plaintext" ? `a plaintext ${kind}` : `a ${kind} that is not under the current key`;
        const reason = findings.some(({ code }) => code === "show-json")
          ? "is the output of `show -json`: it may hold secrets, and cannot be encrypted"
          : `is ${what}, and cannot be rewritten where it is; extract it and run migrate on it, or delete it`;
        left.push({ location, reason });
      }
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
  return [...left, ...examiner.gaps];
}
