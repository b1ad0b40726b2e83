import { TofucryptError } from "../core/errors.ts";
import type { Metadata } from "../core/settings.ts";
import { storedProviders } from "../format/inspect.ts";
import { NoKey } from "./keys.ts";
import { type MethodNode, providersOf } from "./setup.ts";

export interface FailedAttempt {
  readonly method: MethodNode;
  readonly error: TofucryptError;
  /** It came from a `--from-*` flag. */
  readonly isOldKey: boolean;
}

/** Lists every attempt. It is "wrong-key" only if each one got an answer: an outage says nothing about the key. */
export function nothingOpens(attempts: readonly FailedAttempt[], meta: Metadata, nearMiss?: string): TofucryptError {
  const errors = attempts.map(({ error }) => error);
  const undecided = errors.find(({ code }) => code !== "wrong-key");
  const details = attempts.flatMap(({ method, error, isOldKey }) => [
    `${method.block.address}${isOldKey ? " (with the old key)" : ""}: ${error.message}`,
    ...error.details.map((line) => `  ${line}`),
  ]);
  if (undecided) {
    return new TofucryptError(undecided.code, "cannot decrypt this file", {
      details,
      hint: undecided.hint,
      outage: undecided.outage,
    });
  }
  const hint =
    nearMiss ??
    renameHint(attempts, meta) ??
    errors.find((error) => error.hint)?.hint ??
    "check the passphrase or key, the workspace and the variables; if they are right, the file was altered.\n" +
      "An earlier key can be given with --from-passphrase-file, --from-var-file or --from-config";
  return new TofucryptError("wrong-key", "no method opens this file", { details, hint });
}

function renameHint(attempts: readonly FailedAttempt[], meta: Metadata): string | undefined {
  const tried = new Set(
    attempts.flatMap(({ method }) => providersOf(method, "decryption").map((p) => p.block.metaKey)),
  );
  const strangers = storedProviders(meta).filter(({ name }) => !tried.has(name));
  const keyless = attempts.flatMap(({ error }) => (error instanceof NoKey ? [error.provider] : []));
  for (const provider of keyless) {
    const writer = strangers.find(({ type }) => type === provider.type || type === null);
    if (!writer) continue;
    const alias = JSON.stringify(writer.name).replace(/[$%]\{/g, (opening) => opening[0] + opening);
    return (
      `it was written by ${writer.name}. If ${provider.address} is that renamed key provider, give it\n` +
      `encrypted_metadata_alias = ${alias}`
    );
  }
  if (strangers.length === 0 || keyless.length < attempts.length) return undefined;
  const writers = strangers.map(({ name }) => name).join(", ");
  return `it was written by ${writers}; add a fallback method that uses that key provider, or give the old configuration with --from-config`;
}
