import { summarise } from "../../operations/show.ts";
import { chooseFormat, defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, FROM_FLAGS, JSON_FLAG, KEY_FLAGS, oneOf, TARGET_FLAG, toggle, valued } from "../flags.ts";
import { runFor } from "../run.ts";
import { showMarkdown, showText } from "../show-text.ts";
import { refToRead } from "../streams.ts";

export const show = defineCommand({
  name: "show",
  operands: "LOCATION",
  summary: "Summarise a state or plan, with no value in the output",
  flags: {
    format: valued("text (default), markdown or json", oneOf("--format", ["text", "markdown", "json"])),
    ...JSON_FLAG,
    "detailed-exitcode": toggle("Exit 2 if the plan has changes, and 1 if planning failed"),
    ...KEY_FLAGS,
    ...TARGET_FLAG,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
  },
  examples: [
    ['show tfplan --format markdown >> "$GITHUB_STEP_SUMMARY"', "For a reviewer, with no tofu and no providers"],
    ["show .", "The addresses in this folder's state"],
  ],

  async run(invocation) {
    const { flags, operands, terminal, signal } = invocation;
    const format = chooseFormat(flags, "text");
    const run = await runFor(invocation, "reading");
    const ref = await refToRead(invocation, run, operands[0] as string);
    const summary = await summarise(ref, { target: flags.target, signal });
    if (format === "json") await terminal.json(summary);
    else await terminal.lines(format === "markdown" ? showMarkdown(summary) : showText(summary));
    if (!flags["detailed-exitcode"] || summary.kind !== "plan") return EXIT.ok;
    return summary.errored ? EXIT.failure : summary.hasChanges ? EXIT.findings : EXIT.ok;
  },
});
