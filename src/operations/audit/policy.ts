import picomatch from "picomatch";
import { TofucryptError } from "../../core/errors.ts";
import type { Site } from "../../deployments/inputs.ts";
import { type Decrypted, versionDoubt } from "../../inventory/read.ts";
import type { Claim } from "../../inventory/reference.ts";
import type { Remark } from "./result.ts";

/** What an organisation asks of its keys, beyond that they open the files. */
export interface Policy {
  /** Globs, of which the ID of each file's key must match one. `*` matches a slash too. */
  readonly allowKeys?: readonly string[] | undefined;
  /** How long ago a file may have been written. */
  readonly maxAgeMs?: number | undefined;
}

export function checkPolicy({ allowKeys = [], maxAgeMs = 1 }: Policy, { noKeys, minKeyVersion }: Site): void {
  const usage = (message: string, hint: string): Error => new TofucryptError("usage", message, { hint });
  if (!allowKeys.every(Boolean)) throw usage("an allowed key is empty", "check the variable that should fill it");
  if (!(maxAgeMs > 0)) throw usage("the maximum age is out of range", "give a time above zero");
  if (noKeys && (allowKeys.length > 0 || minKeyVersion !== undefined))
    throw usage(
      "a file's key is known only after decrypting it",
      "leave out --no-keys, or --allow-key and --min-key-version",
    );
}

export function keyFindings(claim: Claim, opened: Decrypted, { allowKeys = [] }: Policy): Remark[] {
  const { keyName, weakness, usedForeignKey, isOutdated, group } = opened;
  // Any one member of a key group opens the file, so each must keep to the policy.
  const keys = group?.keys ?? (keyName ? [{ ...keyName, isOutdated }] : []);
  const isAllowed = (id: string): boolean => allowKeys.length === 0 || allowKeys.some((glob) => matches(id, glob));
  const findings: (Remark | false)[] = [
    weakness !== undefined && { code: "weak-pbkdf2", message: `PBKDF2 with ${weakness}` },
    usedForeignKey === true && {
      code: "other-key",
      message: `${keyName?.id} opened it, which is not the configured key`,
    },
    ...keys.flatMap(({ id, version, isOutdated }): (Remark | false)[] => [
      !isAllowed(id) && { code: "key-not-allowed", message: `${id} is not an allowed key` },
      isOutdated === true && { code: "old-key-version", message: `its key version (${version}) is below the minimum` },
    ]),
    ...(group?.differences ?? []).map((message) => ({ code: "other-members", message }) as const),
    ...(group?.unchecked ?? []).map(
      (name) => ({ code: "member-unchecked", message: `the member ${name} could not be asked` }) as const,
    ),
    ...versionDoubt(claim, opened).map((message) => ({ code: "key-version-unknown", message }) as const),
  ];
  return findings.filter((finding) => finding !== false);
}

export function ageFindings(written: Date | undefined, { maxAgeMs }: Policy): Remark[] {
  if (maxAgeMs === undefined) return [];
  if (!written) return [{ code: "age-unknown", message: "its backend does not tell when it was written" }];
  if (Date.now() - written.getTime() <= maxAgeMs) return [];
  return [{ code: "too-old", message: `last written on ${written.toISOString().slice(0, 10)}` }];
}

/** An ID is no path, so its slashes are hidden from the matcher. */
function matches(id: string, glob: string): boolean {
  const flat = (text: string): string => text.replaceAll("/", "\u2215");
  return picomatch.isMatch(flat(id), flat(glob), { dot: true, nonegate: true });
}
