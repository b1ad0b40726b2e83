import { couldNotJudge } from "../../api/results.ts";
import { history as listHistory } from "../../api/states.ts";
import type { HistoryEntry } from "../../operations/history.ts";
import { printFailure, table } from "../batch-output.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, FROM_FLAGS, JSON_FLAG, KEY_FLAGS } from "../flags.ts";
import { optionsFor } from "../run.ts";

export const history = defineCommand({
  name: "history",
  operands: "[LOCATION]",
  summary: "List a state's earlier versions",
  flags: { ...JSON_FLAG, ...KEY_FLAGS, ...FROM_FLAGS, ...BACKEND_FLAGS },
  examples: [["history --workspace prod", "The versions of this folder's state in that workspace"]],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const entries: HistoryEntry[] = [];
    let location = "";
    for await (const result of listHistory(operands[0], await optionsFor(invocation, "reading"))) {
      if (flags.json) await terminal.json(result);
      if (result.type === "summary") location = result.location;
      else entries.push(result);
    }
    if (!flags.json)
      await terminal.lines(table([["VERSION", "TIME", "SERIAL", "LINEAGE", "ENCRYPTION", ""], ...entries.map(row)]));
    const failed = entries.filter(couldNotJudge);
    for (const { version, error } of entries.filter((entry) => entry.current || failed.includes(entry)))
      if (error) printFailure(terminal, `${location}@${version}`, error);
    return failed.length > 0 ? EXIT.failure : EXIT.ok;
  },
});

const WAS = {
  plaintext: "was plaintext",
  "primary-key": undefined,
  "old-key": "was under an old key",
  "recovery-key": "was under the recovery key alone",
  unknown: "origin and date unknown",
} as const;

function row({
  version,
  time,
  serial,
  lineage,
  status,
  current,
  foreign,
  origin,
  authenticated,
}: HistoryEntry): string[] {
  const marks = [
    current && "in use",
    foreign && "foreign lineage",
    origin && WAS[origin.was],
    authenticated === false && "not authenticated",
  ];
  const shown = marks.filter(Boolean).join(", ");
  return [version, time?.replace(/\.\d+Z$/, "Z") ?? "", String(serial ?? ""), lineage ?? "", status, shown];
}
