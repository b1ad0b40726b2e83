import { migrate as migrateAll, rotate as rotateAll } from "../../api/folders.ts";
import { usageError } from "../../core/errors.ts";
import type { RewriteResult, RewriteSummary } from "../../operations/rewrite/rewrite.ts";
import { runBatch } from "../batch.ts";
import { plural, tally } from "../batch-output.ts";
import { type Command, defineCommand, type Invocation } from "../command.ts";
import {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  KEY_VERSION_FLAG,
  ONLY_KEY_FLAG,
  SAME_KEY_FLAG,
  TARGET_FLAG,
  text,
  toggle,
  WRITE_FLAGS,
  YES_FLAG,
} from "../flags.ts";
import { optionsFor } from "../run.ts";

const FLAGS = {
  "from-plaintext": toggle("Also encrypt plaintext files. No unencrypted fallback is needed, and enforced may be on"),
  "to-plaintext": toggle("Decrypt the files whose configured method is unencrypted"),
  "backup-dir": text("Before changing a file, save an encrypted copy of it in this folder"),
  ...YES_FLAG,
  ...JSON_FLAG,
  ...KEY_FLAGS,
  ...ONLY_KEY_FLAG,
  ...KEY_VERSION_FLAG,
  ...FINDING_FLAGS,
  ...SAME_KEY_FLAG,
  ...TARGET_FLAG,
  ...FROM_FLAGS,
  ...BACKEND_FLAGS,
  ...WRITE_FLAGS,
  ...BATCH_FLAGS,
} as const;

const CHANGES: readonly RewriteResult["outcome"][] = ["encrypted", "rekeyed", "decrypted", "repaired"];

export const migrate: Command = defineCommand({
  name: "migrate",
  operands: "[LOCATION...]",
  summary: "Encrypt every state and plan that is not under the configured key yet",
  flags: FLAGS,
  examples: [
    ["migrate --from-plaintext", "Encrypt every state, backup and plan below this folder"],
    ["migrate --from-passphrase-file old.txt", "Change the passphrase under the same provider name"],
    ["migrate --dry-run", "Exit 2 if anything is left to do"],
  ],
  run: (invocation) => run(invocation, "migrate"),
});

export const rotate: Command = defineCommand({
  name: "rotate",
  operands: "[LOCATION...]",
  summary: "Re-encrypt every state and plan with a fresh key",
  flags: FLAGS,
  examples: [
    ["rotate --backup-dir ~/state-backups", "Re-key everything below this folder"],
    ["rotate --yes --json --shard 2/5", "One of five parallel CI jobs"],
  ],
  run: (invocation) => run(invocation, "rotate"),
});

async function run(invocation: Invocation<typeof FLAGS>, name: "migrate" | "rotate"): Promise<number> {
  const { flags, operands, terminal } = invocation;
  if (operands.includes("-")) {
    throw usageError(`${name} rewrites stored files, not standard input`, "use tofucrypt decrypt | tofucrypt encrypt");
  }
  const dryRun = flags["dry-run"] === true;
  const options = {
    ...(await optionsFor(invocation, dryRun ? "reading" : "writing")),
    ...{ fromPlaintext: flags["from-plaintext"], toPlaintext: flags["to-plaintext"], backupDir: flags["backup-dir"] },
    onlyKeys: flags["only-key"],
    locations: operands.length > 0 ? operands : undefined,
  };
  const { status, summary } = await runBatch<RewriteResult, RewriteSummary>(invocation, options, {
    start: name === "migrate" ? migrateAll : rotateAll,
    isChange: ({ outcome }) => CHANGES.includes(outcome),
    line({ outcome, location, from, to, isArchiveCopy }, isForeseen) {
      if (isArchiveCopy && outcome === "current") return undefined;
      const word = isForeseen && CHANGES.includes(outcome) ? `would be ${outcome}` : outcome;
      return `${word.padEnd(isForeseen ? 18 : 9)}  ${location}${from && to && from !== to ? ` (${from} -> ${to})` : ""}`;
    },
    lastLines: ({ files, counts, notReached }) => [
      `${dryRun ? "Dry run, nothing was changed. " : ""}${tally(files, { ...counts, "not reached": notReached })}`,
    ],
    question: ({ length }) => [`${name === "migrate" ? "Migrate" : "Rotate"} ${plural(length, "file")} in place?`],
  });

  const { oldVersions, scrubCommand } = summary;
  if (!scrubCommand) return status;
  const remain =
    oldVersions === null
      ? "Old versions may remain"
      : `${plural(oldVersions, "old version")} ${oldVersions === 1 ? "remains" : "remain"}`;
  terminal.note(`${remain} in the backend, unchanged. To replace those that are plaintext or need an old key, run:`);
  terminal.note(`  ${scrubCommand}`);
  return status;
}
