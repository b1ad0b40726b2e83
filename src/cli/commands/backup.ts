import { resolve } from "node:path";
import { discover } from "../../inventory/finding/discover.ts";
import { backup as copyAll } from "../../operations/backup.ts";
import { printFailure, tally } from "../batch-output.ts";
import { defineCommand, EXIT, usageError } from "../command.ts";
import { BACKEND_FLAGS, BATCH_FLAGS, FROM_FLAGS, JSON_FLAG, KEY_FLAGS, repeated, text } from "../flags.ts";
import { runFor } from "../run.ts";

export const backup = defineCommand({
  name: "backup",
  operands: "[LOCATION...]",
  summary: "Save an encrypted copy of every current state",
  flags: {
    output: { ...text("Make the backup in a new folder below this one"), alias: "o" },
    recipient: repeated("Encrypt the copies for this age public key instead of the states' own keys"),
    ...JSON_FLAG,
    ...KEY_FLAGS,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
    ...BATCH_FLAGS,
  },
  examples: [
    ["backup -o ~/backups", "Every state below this folder, under its own key"],
    ["backup -o ~/backups --recipient age1...", "Copies that still open if those keys are lost"],
  ],

  async run(invocation) {
    const { flags, operands, folder, terminal, signal } = invocation;
    const { output, concurrency } = flags;
    if (!output || output === "-") throw usageError("backup needs a folder", "name it with -o DIR");
    if (operands.includes("-"))
      throw usageError("backup copies stored states, not standard input", "use tofucrypt encrypt");
    const recipients = await (await import("../../groups/age.ts")).checkedRecipients(flags.recipient);
    const run = await runFor(invocation, "reading");
    const discovery = await discover(run, operands.length > 0 ? operands : ["."], { ...flags, signal });

    let status: number = EXIT.failure;
    for await (const result of copyAll(discovery, {
      parent: resolve(folder, output),
      recipients,
      concurrency,
      signal,
    })) {
      if (flags.json) await terminal.json(result);
      if (result.type === "file") {
        const { outcome, location, file, error, notes } = result;
        if (!flags.json) await terminal.lines([`${outcome.padEnd(10)} ${location}${file ? ` -> ${file}` : ""}`]);
        if (error) printFailure(terminal, location, error);
        for (const note of notes) terminal.warn(`${location}: ${note}`);
        continue;
      }
      const { files, counts, warnings } = result;
      if (!flags.json)
        await terminal.lines([
          tally(files, counts, "state"),
          `The backup is in ${run.site.files.label(result.folder)}`,
        ]);
      for (const warning of warnings) terminal.warn(warning);
      status = counts.failed > 0 ? EXIT.failure : counts.unverified > 0 ? EXIT.findings : EXIT.ok;
    }
    return status;
  },
});
