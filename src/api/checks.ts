import { TofucryptError } from "../core/errors.ts";
import { isTargetName } from "../core/settings.ts";

// What the types promise, for callers whose compiler does not hold them to it.

export function checkArgument(holds: boolean, rule: string): void {
  if (!holds) throw new TofucryptError("usage", rule, { hint: "see docs/library.md" });
}

/** By its tag, since `instanceof` fails for an array of another realm. */
export function checkedBytes(bytes: Uint8Array): Uint8Array {
  checkArgument(bytes?.[Symbol.toStringTag] === "Uint8Array", "a file must be given as a Uint8Array");
  return bytes;
}

export function checkTarget(target: string | undefined): void {
  checkArgument(target === undefined || isTargetName(target), "target must be state, plan or remote:NAME");
}

/**
 * Refuses an option that is nearly one of the `known`, such as `dryrun`, for a call that writes. Any other is ignored,
 * since a program may pass one object to several functions.
 */
export function checkOptionNames(options: object, known: readonly string[]): void {
  const plain = (name: string): string => name.toLowerCase().replace(/[^a-z0-9]/g, "");
  for (const [given, value] of Object.entries(options)) {
    if (value === undefined || known.includes(given)) continue;
    const meant = ALIASES[plain(given)] ?? known.find((name) => isNear(plain(given), plain(name)));
    if (meant) throw new TofucryptError("usage", `there is no option ${given}`, { hint: `did you mean ${meant}?` });
  }
}

/** The names of flags, and other short forms, that are too far from their option's name to be found by spelling. */
const ALIASES: Readonly<Record<string, string>> = Object.assign(Object.create(null), {
  dry: "dryRun",
  isdryrun: "dryRun",
  config: "configFile",
  var: "variables",
  vars: "variables",
  chdir: "dir",
  backup: "backupDir",
  fromconfig: "fromConfigFiles",
  passphrasefile: "passphrase",
  passphraseenv: "passphrase",
  frompassphrasefile: "fromPassphrases",
  frompassphraseenv: "fromPassphrases",
});

/** Whether one slip of the fingers turns one name into the other, or two for a long name. */
function isNear(a: string, b: string, slips: number = b.length > 7 ? 2 : 1): boolean {
  if (a === b) return true;
  if (slips === 0) return false;
  let same = 0;
  while (same < a.length && a[same] === b[same]) same++;
  const [x, y] = [a.slice(same), b.slice(same)];
  const swapped = x.length > 1 ? `${x[1]}${x[0]}${x.slice(2)}` : x;
  const edits = [
    [x.slice(1), y],
    [x, y.slice(1)],
    [x.slice(1), y.slice(1)],
    [swapped, y],
  ] as const;
  return edits.some(([left, right]) => isNear(left, right, slips - 1));
}
