import { diff as compare } from "../../api/review.ts";
import { usageError } from "../../core/errors.ts";
import { chooseFormat, defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, FROM_FLAGS, JSON_FLAG, KEY_FLAGS, oneOf, TARGET_FLAG, toggle, valued } from "../flags.ts";
import { REVIEW_FLAGS, reviewOptions } from "../review/flags.ts";
import { printPage } from "../review/layout.ts";
import { diffPage } from "../review/pages.ts";
import { optionsFor } from "../run.ts";

export const diff = defineCommand({
  name: "diff",
  operands: "OLD [NEW]",
  summary: "Show what differs between two states, or two versions of one",
  flags: {
    format: valued("text (default), markdown or json", oneOf("--format", ["text", "markdown", "json"])),
    ...JSON_FLAG,
    ...REVIEW_FLAGS,
    "exit-code": toggle("Exit 2 if the states differ"),
    ...KEY_FLAGS,
    ...TARGET_FLAG,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
  },
  examples: [
    ["diff . --values", "What did the last write to this folder's state change?"],
    ["diff terraform.tfstate@HEAD~1 terraform.tfstate", "Since an earlier commit"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const format = chooseFormat(flags, "text");
    const [first, second] = operands as [string, string?];
    if (first === "-" && second === "-") throw usageError("standard input holds only one state", "name the other one");
    const call = { ...(await optionsFor(invocation, "reading")), ...reviewOptions(flags) };
    const result = await compare(first, second, call);
    if (format === "json") await terminal.json(result);
    else await printPage(terminal, diffPage(result), format, call.values === true);
    const [a, b] = [result.old.lineage, result.new.lineage];
    if (a && b && a !== b) terminal.warn("the lineages differ, so these are not two versions of one state");
    return flags["exit-code"] && result.hasChanges ? EXIT.findings : EXIT.ok;
  },
});
