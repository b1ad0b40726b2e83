import { relative, sep } from "node:path";
import { restoreBackup as restoreAll, backup as start, verifyBackup } from "../../api/folders.ts";
import { usageError } from "../../core/errors.ts";
import { isInside } from "../../core/paths.ts";
import type { BackupResult, BackupSummary } from "../../operations/backup/backup.ts";
import type { RestoreResult, RestoreSummary } from "../../operations/backup/restore.ts";
import type { VerifyResult, VerifySummary } from "../../operations/backup/verify.ts";
import { runBatch } from "../batch.ts";
import { plural, tally } from "../batch-output.ts";
import { defineCommand, EXIT } from "../command.ts";
import {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  GUARD_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  repeated,
  SAME_KEY_FLAG,
  text,
  WRITE_FLAGS,
  YES_FLAG,
} from "../flags.ts";
import { optionsFor } from "../run.ts";

export const backup = defineCommand({
  name: "backup",
  operands: "[LOCATION...]",
  summary: "Save an encrypted copy of every current state, or verify such a backup",
  flags: {
    output: { ...text("Make the backup in a new folder below this one"), alias: "o" },
    recipient: repeated("Encrypt the copies for this age public key instead of the states' own keys"),
    verify: text("Make no backup, but open every copy in this one, or in the newest one below this folder"),
    ...JSON_FLAG,
    ...KEY_FLAGS,
    ...FINDING_FLAGS,
    ...SAME_KEY_FLAG,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
    ...BATCH_FLAGS,
  },
  examples: [
    ["backup -o ~/backups", "Every state below this folder, under its own key"],
    ["backup -o ~/backups --recipient age1...", "Copies that still open if those keys are lost"],
    ["backup --verify ~/backups --recovery-key recovery.key", "Does the newest backup have every state?"],
  ],

  async run(invocation) {
    const { flags, operands, folder } = invocation;
    const { output, verify, recipient } = flags;
    if (verify !== undefined && (output !== undefined || recipient))
      throw usageError("--verify makes no backup, so it takes no -o or --recipient", "make the backup first");
    if (!(verify ?? output) || output === "-") throw usageError("backup needs a folder", "name it with -o DIR");
    if (operands.includes("-"))
      throw usageError("backup copies stored states, not standard input", "use tofucrypt encrypt");
    const options = {
      ...(await optionsFor(invocation, "reading")),
      locations: operands.length > 0 ? operands : undefined,
    };
    if (verify !== undefined) {
      const verified = await runBatch<VerifyResult, VerifySummary>(invocation, options, {
        start: (all) => verifyBackup({ ...all, backupDir: verify }),
        isChange: () => false,
        line: ({ outcome, location }) => `${outcome}  ${location}`,
        lastLines: ({ files, counts, folder: read }) => [
          tally(files, counts, "state"),
          `The backup in ${shown(folder, read)} ${counts.failed > 0 ? "is incomplete, or could not be verified" : "is sound"}.`,
        ],
      });
      return verified.status;
    }
    const { status, summary } = await runBatch<BackupResult, BackupSummary>(invocation, options, {
      start: (all) => start({ ...all, output: output as string, recipients: recipient }),
      isChange: () => false,
      line: ({ outcome, location, file }) => `${outcome.padEnd(10)} ${location}${file ? ` -> ${file}` : ""}`,
      lastLines: ({ files, counts, complete, folder: made }) => [
        tally(files, counts, "state"),
        complete
          ? `The backup is in ${shown(folder, made)}`
          : `This backup is incomplete. What could be copied is in ${shown(folder, made)}`,
      ],
    });
    return status || (summary.counts.unverified > 0 ? EXIT.findings : EXIT.ok);
  },
});

export const restoreBackup = defineCommand({
  name: "restore-backup",
  operands: "FOLDER",
  summary: "Store every state of a backup in its deployment's backend",
  flags: {
    ...YES_FLAG,
    ...JSON_FLAG,
    ...KEY_FLAGS,
    ...FINDING_FLAGS,
    ...SAME_KEY_FLAG,
    ...GUARD_FLAGS,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
    ...WRITE_FLAGS,
    concurrency: BATCH_FLAGS.concurrency,
  },
  examples: [
    ["restore-backup ~/backups --recovery-key recovery.key", "The newest backup there, after a key was lost"],
    ["restore-backup ~/backups -d app --allow-older", "Take one deployment back to its copy"],
  ],

  async run(invocation) {
    const { flags, operands, folder } = invocation;
    const dryRun = flags["dry-run"] === true;
    const options = await optionsFor(invocation, dryRun ? "reading" : "writing");
    const { status } = await runBatch<RestoreResult, RestoreSummary>(invocation, options, {
      start: (all) => restoreAll({ ...all, backupDir: operands[0] as string }),
      isChange: ({ outcome }) => outcome === "stored",
      line: ({ outcome, location }, isForeseen) =>
        `${(isForeseen && outcome === "stored" ? "would be stored" : outcome).padEnd(9)}  ${location}`,
      lastLines: ({ files, counts, notReached, folder: read }) => [
        `${dryRun ? "Dry run, nothing was changed. " : ""}${tally(files, { ...counts, "not reached": notReached }, "state")}, from ${shown(folder, read)}`,
      ],
      question: ({ length }) => [`Restore ${plural(length, "state")}? Each one that is replaced is kept.`],
    });
    return status;
  },
});

function shown(working: string, path: string): string {
  return isInside(working, path) ? relative(working, path).replaceAll(sep, "/") || "." : path;
}
