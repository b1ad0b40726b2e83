import { about } from "../../core/errors.ts";
import { locate } from "../../inventory/finding/locate.ts";
import { couldNotJudge } from "../../operations/audit/result.ts";
import { type HistoryEntry, history as listHistory } from "../../operations/history.ts";
import { printFailure, table } from "../batch-output.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, FROM_FLAGS, JSON_FLAG, KEY_FLAGS } from "../flags.ts";
import { runFor } from "../run.ts";

export const history = defineCommand({
  name: "history",
  operands: "[LOCATION]",
  summary: "List a state's earlier versions",
  flags: { ...JSON_FLAG, ...KEY_FLAGS, ...FROM_FLAGS, ...BACKEND_FLAGS },
  examples: [["history --workspace prod", "The versions of this folder's state in that workspace"]],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const run = await runFor(invocation, "reading");
    const state = await locate(run, operands[0] ?? ".", "reading", invocation);
    const entries = await listHistory(state, invocation).catch((error) => Promise.reject(about(state.label, error)));
    if (flags.json) {
      for (const entry of entries) await terminal.json(entry);
      await terminal.json({
        type: "summary",
        location: state.label,
        deployment: state.claim.deployment.name,
        versions: entries.length,
      });
    } else {
      await terminal.lines(table([["VERSION", "TIME", "SERIAL", "LINEAGE", "ENCRYPTION", ""], ...entries.map(row)]));
    }
    const failed = entries.filter(couldNotJudge);
    for (const { version, error } of failed) if (error) printFailure(terminal, `${state.label}@${version}`, error);
    return failed.length > 0 ? EXIT.failure : EXIT.ok;
  },
});

function row({ version, time, serial, lineage, status, current, foreign }: HistoryEntry): string[] {
  const marks = [current && "in use", foreign && "foreign lineage"].filter(Boolean).join(", ");
  return [version, time?.replace(/\.\d+Z$/, "Z") ?? "", String(serial ?? ""), lineage ?? "", status, marks];
}
