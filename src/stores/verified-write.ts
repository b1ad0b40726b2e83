import { sameBytes } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { changedMeanwhile } from "./lock-info.ts";

/**
 * Writes, and lets reading back decide what happened. A reply can be lost after a write that succeeded, and the retry
 * then fails its own condition, so an error alone proves nothing.
 */
export async function verifiedWrite(
  bytes: Uint8Array,
  write: () => Promise<unknown>,
  readBack: () => Promise<Uint8Array | undefined>,
): Promise<void> {
  const failure = await write().then(
    () => undefined,
    (error: unknown) => ({ error }),
  );
  const stored = await readBack().catch((error: unknown) => {
    const cause = failure?.error ?? error;
    if (!(cause instanceof TofucryptError)) throw cause;
    const outcome = failure
      ? "the state is whole, but it may be the old or the new version"
      : "it was written, but could not be read back";
    throw new TofucryptError(cause.code, cause.message, {
      details: [...cause.details, outcome],
      hint: cause.hint,
      outage: cause.outage,
    });
  });
  if (!stored || !sameBytes(stored, bytes)) throw failure ? failure.error : changedMeanwhile();
}
