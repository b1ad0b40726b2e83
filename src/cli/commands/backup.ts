import { relative, sep } from "node:path";
import { backup as start } from "../../api/folders.ts";
import { isInside } from "../../core/paths.ts";
import type { BackupResult, BackupSummary } from "../../operations/backup.ts";
import { runBatch } from "../batch.ts";
import { tally } from "../batch-output.ts";
import { defineCommand, EXIT, usageError } from "../command.ts";
import {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  repeated,
  SAME_KEY_FLAG,
  text,
} from "../flags.ts";
import { optionsFor } from "../run.ts";

export const backup = defineCommand({
  name: "backup",
  operands: "[LOCATION...]",
  summary: "Save an encrypted copy of every current state",
  flags: {
    output: { ...text("Make the backup in a new folder below this one"), alias: "o" },
    recipient: repeated("Encrypt the copies for this age public key instead of the states' own keys"),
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
  ],

  async run(invocation) {
    const { flags, operands, folder } = invocation;
    const { output } = flags;
    if (!output || output === "-") throw usageError("backup needs a folder", "name it with -o DIR");
    if (operands.includes("-"))
      throw usageError("backup copies stored states, not standard input", "use tofucrypt encrypt");
    const options = {
      ...(await optionsFor(invocation, "reading")),
      locations: operands.length > 0 ? operands : undefined,
    };
    const { status, summary } = await runBatch<BackupResult, BackupSummary>(invocation, options, {
      start: (all) => start({ ...all, output, recipients: flags.recipient }),
      isChange: () => false,
      line: ({ outcome, location, file }) => `${outcome.padEnd(10)} ${location}${file ? ` -> ${file}` : ""}`,
      lastLines: ({ files, counts, folder: made }) => [
        tally(files, counts, "state"),
        `The backup is in ${isInside(folder, made) ? relative(folder, made).replaceAll(sep, "/") : made}`,
      ],
    });
    return status || (summary.counts.unverified > 0 ? EXIT.findings : EXIT.ok);
  },
});
