import { usageError } from "../../core/errors.ts";
import { idMatcher } from "../../core/glob.ts";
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

export function checkPolicy({ allowKeys = [], maxAgeMs = 1 }: Policy, site: Site): void {
  const usage = (message: string, hint: string): Error => usageError(message, hint);
  if (!allowKeys.every(Boolean)) throw usage("an allowed key is empty", "check the variable that should fill it");
  if (!(maxAgeMs > 0)) throw usage("the maximum age is out of range", "give a time above zero");
  if (site.noKeys && hasPolicy({ allowKeys }, site))
    throw usage(
      "a file's key is known only after decrypting it",
      "leave out --no-keys, or --allow-key and --min-key-version",
    );
}

/** Whether it asks something that only decrypting a file shows. */
export function hasPolicy({ allowKeys = [] }: Policy, { minKeyVersion }: Site): boolean {
  return allowKeys.length > 0 || minKeyVersion !== undefined;
}

export function keyFindings(claim: Claim, opened: Decrypted, { allowKeys = [] }: Policy): Remark[] {
  const { keyName, weakness, usedForeignKey, isOutdated, group } = opened;
  // Any one member of a key group opens the file, so each must keep to the policy.
  const keys = group?.keys ?? (keyName ? [{ ...keyName, isOutdated }] : []);
  const isAllowed = (id: string): boolean => allowKeys.length === 0 || allowKeys.some((glob) => idMatcher(glob)(id));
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

/** In some stores a lock moves the time `written` too. Those also give `known`, the last time of a certain write. */
export function ageFindings(written: Date | undefined, known: Date | undefined, { maxAgeMs }: Policy): Remark[] {
  if (maxAgeMs === undefined) return [];
  if (!written) return [{ code: "age-unknown", message: "its backend does not tell when it was written" }];
  const isOld = (time: Date | undefined): time is Date => time !== undefined && Date.now() - time.getTime() > maxAgeMs;
  const day = (time: Date): string => time.toISOString().slice(0, 10);
  if (isOld(written as Date | undefined)) return [{ code: "too-old", message: `last written on ${day(written)}` }];
  return isOld(known) ? [{ code: "too-old", message: `not known to be written since ${day(known)}` }] : [];
}
