import { locksWithId } from "../../api/states.ts";
import { errorReport } from "../../core/error-report.ts";
import type { Failure } from "../../inventory/reference.ts";
import { batchExit, FailurePrinter } from "../batch-output.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, BATCH_FLAGS, KEY_FLAGS, WRITE_FLAGS, YES_FLAG } from "../flags.ts";
import { consent } from "../prompt.ts";
import { optionsFor } from "../run.ts";
import type { Terminal } from "../terminal.ts";

export const unlock = defineCommand({
  name: "unlock",
  operands: "ID [LOCATION...]",
  summary: "Remove a lock that a dead process left behind, or all the locks of one tofucrypt run",
  flags: { ...YES_FLAG, ...KEY_FLAGS, ...BACKEND_FLAGS, ...WRITE_FLAGS, exclude: BATCH_FLAGS.exclude },
  examples: [
    ["unlock 4f1c9a52-77d0-4b1e-9c55-0d6a1f3e8b27", "In any deployment below this folder. `list` shows the ID"],
  ],

  async run(invocation) {
    const { flags, operands, terminal, signal } = invocation;
    const [id = "", ...given] = operands;
    const options = await optionsFor(invocation, "reading");
    const { descriptions, failures, lift } = await locksWithId(id, given.length > 0 ? given : ["."], options);
    const count = descriptions.length;
    for (const line of descriptions) terminal.note(line);
    const ofSearch = printFailures(terminal, failures, "it may be locked too, and was not examined: ");
    if (flags["dry-run"]) return ofSearch || EXIT.findings;
    if (!flags.yes) {
      const [locks, them] =
        count > 1 ? [`its ${count} locks can damage the states`, "them"] : ["its lock can damage the state", "it"];
      await consent([`If that run is still going, removing ${locks}. Remove ${them}?`], signal);
    }
    const failed = await lift();
    const status = printFailures(terminal, failed);
    if (count > 1) terminal.note(`${count - failed.length} of ${count} locks were removed.`);
    else if (failed.length === 0) terminal.note("The lock was removed.");
    return status || ofSearch;
  },
});

/** Gives the exit code that they call for. */
function printFailures(terminal: Terminal, failures: readonly Failure[], lead = ""): number {
  const printer = new FailurePrinter(terminal);
  const reports = failures.map(({ label, error }) => ({ label, ...errorReport(error, label) }));
  for (const { label, ...report } of reports) printer.print(label, { ...report, message: lead + report.message });
  printer.printRepeats();
  return batchExit(
    reports.map(({ code }) => code),
    false,
  );
}
