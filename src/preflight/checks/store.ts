import type { Concern } from "../../core/findings.ts";
import type { Call } from "../../core/plugins.ts";
import { hasWrongDigest, type Stored } from "../../inventory/read.ts";
import { isArchive, type Slot, type StateRef } from "../../inventory/reference.ts";
import type { Goal } from "../goal.ts";

export const DIGEST_MISMATCH: Concern = {
  code: "digest-mismatch",
  message: "it differs from the digest in its lock table, so tofu refuses it, and a newer state may have been lost",
  hint: "find the right version with `tofucrypt history`, and store it with `tofucrypt restore` or `tofucrypt push`",
};

/** What a store has against a write. It throws what taking the lock is sure to throw. */
export async function storeConcerns(
  ref: StateRef,
  { bytes }: Stored,
  { repairsDigest }: Goal<unknown>,
  call: Call,
): Promise<Concern[]> {
  const { store, name, unknownLockTable } = ref.slot as Slot;
  const concerns = ((await store.rehearseLock?.(name)) ?? []).map(backendCaveat);
  // OpenTofu never touches an archive copy.
  if (isArchive(ref)) return concerns;
  if (store.lacksLock) {
    concerns.push({
      code: "no-lock",
      message: "its backend has no lock. If tofu gets a lock table from -backend-config, it will refuse the new state",
      hint: "pass the --backend-config that `tofu init` gets, or set use_lockfile = true",
    });
  }
  if (unknownLockTable) {
    concerns.push({
      code: "no-lock",
      message:
        "a URL does not say whether the state has a lock table. If it has one that is not updated, tofu will refuse the state",
      hint: `pass --backend-config ${unknownLockTable}=NAME`,
    });
  }
  if (bytes && !repairsDigest && (await hasWrongDigest(ref, bytes, call))) concerns.push(DIGEST_MISMATCH);
  return concerns;
}

export function backendCaveat(message: string): Concern {
  return { code: "backend-caveat", message };
}
