import { hasCode, TofucryptError } from "../../core/errors.ts";
import { idMatcher } from "../../core/glob.ts";
import type { Call } from "../../core/plugins.ts";
import { storedProviders } from "../../format/inspect.ts";
import { isEnvelope, recognise } from "../../format/recognise.ts";
import { forEachInParallel } from "../parallel.ts";
import { copiesAt, decrypt } from "../read.ts";
import { type NotCovered, originalOf, type StateRef } from "../reference.ts";

export interface ByKey {
  readonly refs: StateRef[];
  readonly gaps: NotCovered[];
}

/**
 * The files whose key's ID matches one of the globs, each state with its copies. Only opening a file shows that ID. A file
 * that fails for another reason than a wrong key stays in, and fails the run.
 */
export async function selectByKey(all: readonly StateRef[], globs: readonly string[], call: Call): Promise<ByKey> {
  const matchers = globs.map(idMatcher);
  const matches = (ids: readonly (string | undefined)[]): boolean =>
    ids.some((id) => id !== undefined && matchers.some((each) => each(id)));
  const [chosen, gaps] = [new Set<string | undefined>(), [] as NotCovered[]];
  const seen = new Set<string>();

  async function hasKey(ref: StateRef): Promise<boolean> {
    const bytes = await ref.read(call);
    const file = bytes && isEnvelope(bytes) ? recognise(bytes) : undefined;
    if (file?.kind !== "envelope") return false;
    try {
      const { keyName, metaKey, group } = await decrypt(ref.claim, file, {
        ...call,
        everyMember: true,
        copies: copiesAt(ref),
      });
      // A key that no service names goes by its provider's address, which may be another in the file.
      const ids = [keyName?.id, keyName?.id.startsWith("key_provider.") ? metaKey : undefined];
      if (keyName) seen.add(keyName.id);
      return matches([...ids, ...(group?.keys ?? []).map(({ id }) => id)]);
    } catch (error) {
      if (!hasCode(error, "wrong-key")) throw error;
      if (matches(storedProviders(file.meta).map(({ name }) => name))) return true;
      gaps.push({
        location: ref.label,
        reason: "was left out by --only-key, since no given key opens it",
        isNote: true,
      });
      return false;
    }
  }
  const judge = async (ref: StateRef): Promise<unknown> =>
    (await hasKey(ref).catch(() => true)) && chosen.add(ref.label);
  await forEachInParallel(all, call, judge);
  call.signal?.throwIfAborted();

  const refs = all.filter((ref) => chosen.has(ref.label) || chosen.has(originalOf(ref)));
  const kept = new Set(refs.map(({ label }) => label));
  if (refs.length > 0) return { refs, gaps: gaps.filter(({ location }) => !kept.has(location)) };
  throw new TofucryptError("io", "no state has a key that --only-key matches", {
    hint:
      seen.size > 0
        ? `the keys here are ${[...seen].sort().slice(0, 10).join(", ")}`
        : "no given key opens any of them",
  });
}
