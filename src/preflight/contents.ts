import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { fromUtf8 } from "../core/bytes.ts";
import { hasCode } from "../core/errors.ts";
import { LARGE_BYTES } from "../core/in-pieces.ts";
import type { Metadata } from "../core/settings.ts";
import type { TargetCall } from "../engine/engine.ts";
import type { Origin } from "../format/archive-copy.ts";
import type { Identity } from "../format/members.ts";
import { claimedKind, isEmpty, type Plaintext, type Recognised } from "../format/recognise.ts";
import { type RecordedRead, recordedReads } from "../format/remote-reads.ts";
import { type Decrypted, decrypt, type Stored } from "../inventory/read.ts";
import type { Claim } from "../inventory/reference.ts";

/** What the preflight remembers of a stored file. If it does not open, its kind, serial and lineage are only claimed. */
export interface Found extends Identity {
  /** Undefined when it is damaged. */
  readonly kind: Plaintext["kind"] | undefined;
  /** Set for an envelope. */
  readonly meta: Metadata | undefined;
  /** Set for an envelope that opened. */
  readonly opened: Omit<Decrypted, "plaintext"> | undefined;
  /** Set for an archive copy that opened. */
  readonly origin?: Origin | undefined;
  /** For a state in use: the other states that it reads. */
  readonly reads?: readonly RecordedRead[] | undefined;
  /** For a state in use. A state with no outputs has nothing for another to read. */
  readonly mayHaveOutputs?: boolean | undefined;
  /** Why there is no plaintext. */
  readonly error?: unknown;
  /** No key opened this envelope, and the user brought the recovery key. */
  readonly mayBeLost?: boolean;
  readonly expect: Expectation;
}

/** How to tell under the lock that a file is still the one that was checked, with no key provider. */
export type Expectation =
  /** An envelope is the same if it has this metadata and identity, and the same key opens it. */
  | (Identity & { readonly meta: Metadata; readonly reopen: NonNullable<Decrypted["reopen"]> })
  /** Anything else must be the same bytes. What a program decrypted is `kept` if it is small. */
  | {
      readonly digest: string;
      readonly isPlaintext: boolean;
      /** For plaintext that needed no conversion: what it is, so that it need not be scanned again. */
      readonly known?: Omit<Plaintext, "bytes"> | undefined;
      readonly kept?: Plaintext | undefined;
    };

export interface Contents {
  readonly found: Found;
  /** Undefined when it is damaged or under another key. */
  readonly plaintext: Plaintext | undefined;
}

/** Opens what is stored. Undefined when there is no state. A file that no key opens is no error here. */
export async function open(claim: Claim, stored: Stored, call: TargetCall): Promise<Contents | undefined> {
  const { bytes } = stored;
  if (!bytes || isEmpty(bytes)) return undefined;
  let file: Recognised | undefined;
  const outside = (): Pick<Found, "kind" | "meta" | "serial" | "lineage"> => ({
    ...{ kind: file && claimedKind(file), serial: file?.serial, lineage: file?.lineage },
    meta: file?.kind === "envelope" ? file.meta : undefined,
  });
  const linksOf = ({ kind, bytes }: Plaintext): Pick<Found, "reads" | "mayHaveOutputs"> =>
    claim.live && kind === "state" ? { reads: recordedReads(bytes), mayHaveOutputs: !lacksOutputs(bytes) } : {};
  try {
    file = stored.file();
    if (file.kind !== "envelope") {
      const { bytes: text, ...facts } = file;
      const expect = { digest: digestOf(bytes), isPlaintext: true, known: text === bytes ? facts : undefined };
      return { plaintext: file, found: { ...outside(), opened: undefined, ...linksOf(file), expect } };
    }
    const { plaintext, ...opened } = await decrypt(claim, file, { copies: "any", ...call, everyMember: true });
    const { kind, serial, lineage, origin } = plaintext;
    const expect: Expectation = opened.reopen
      ? { serial, lineage, meta: file.meta, reopen: opened.reopen }
      : { digest: digestOf(bytes), isPlaintext: false, kept: bytes.length < LARGE_BYTES ? plaintext : undefined };
    return {
      plaintext,
      found: { kind, serial, lineage, origin, meta: file.meta, opened, ...linksOf(plaintext), expect },
    };
  } catch (error) {
    // Where the user gives the recovery key, a failing key service counts as a lost key, and not as an outage.
    const mayBeLost =
      hasCode(error, "service", "wrong-key") && claim.deployment.runtime.context("").recoveryKey !== undefined;
    if (!mayBeLost && !hasCode(error, "wrong-key", "malformed", "config", "missing-variable")) throw error;
    const expect = { digest: digestOf(bytes), isPlaintext: false };
    return { plaintext: undefined, found: { ...outside(), opened: undefined, error, mayBeLost, expect } };
  }
}

/** The content of a file that is still as it was `found`, if it opened then. Undefined for a file to be checked again. */
export async function recall(
  found: Found | undefined,
  stored: Stored,
): Promise<{ plaintext: Plaintext | undefined } | undefined> {
  const { bytes } = stored;
  const expect = found?.expect;
  if (!bytes || isEmpty(bytes)) return expect ? undefined : { plaintext: undefined };
  if (!expect) return undefined;
  if ("digest" in expect) {
    if (digestOf(bytes) !== expect.digest || (found?.opened && !expect.kept)) return undefined;
    if (expect.known) return { plaintext: { ...expect.known, bytes } };
    return { plaintext: expect.isPlaintext ? (stored.file() as Plaintext) : expect.kept };
  }
  try {
    const file = stored.file();
    if (file.kind !== "envelope" || !isDeepStrictEqual(file.meta, expect.meta)) return undefined;
    const plaintext = await expect.reopen(file);
    const isSame = plaintext.serial === expect.serial && plaintext.lineage === expect.lineage;
    return isSame && isDeepStrictEqual(plaintext.origin, found?.origin) ? { plaintext } : undefined;
  } catch (error) {
    if (hasCode(error, "wrong-key", "malformed", "limit")) return undefined;
    throw error;
  }
}

/** Whether the key that a write would use is the one that it has already. */
export function hasPrimaryKey(found: Found | undefined): boolean {
  return found?.opened?.usedFallback === false;
}

export function expectBytes(bytes: Uint8Array): Expectation {
  return { digest: digestOf(bytes), isPlaintext: false };
}

function digestOf(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}

/** OpenTofu and Terraform write the outputs before any other object, so the first bytes tell. */
function lacksOutputs(state: Uint8Array): boolean {
  return /^\s*\{[^{}]*"outputs"\s*:\s*\{\s*\}/.test(fromUtf8(state.subarray(0, 512)));
}
