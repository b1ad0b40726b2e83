import { planJsonWithOutcome, show as summarise } from "../../api/review.ts";
import type { PlanJson } from "../../review/plan-json.ts";
import type { PlanSummary } from "../../review/plan-summary.ts";
import { chooseFormat, defineCommand, EXIT, usageError } from "../command.ts";
import {
  BACKEND_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  KEY_FLAGS,
  oneOf,
  TARGET_FLAG,
  toggle,
  VALUE_FLAGS,
  valued,
} from "../flags.ts";
import { printPage } from "../review/layout.ts";
import { summaryPage } from "../review/pages.ts";
import { optionsFor } from "../run.ts";
import type { Terminal } from "../terminal.ts";

export const show = defineCommand({
  name: "show",
  operands: "LOCATION",
  summary: "Show what a plan will change or what a state holds",
  flags: {
    format: valued(
      "text (default), markdown, json, or plan-json for the JSON of `tofu show -json`",
      oneOf("--format", ["text", "markdown", "json", "plan-json"]),
    ),
    json: toggle("Print the summary as JSON. A policy needs --format plan-json instead"),
    ...VALUE_FLAGS,
    strict: toggle("With plan-json: exit 2 if the type of an attribute is uncertain"),
    "detailed-exitcode": toggle("Exit 2 if the plan has changes, and 1 if planning failed"),
    ...KEY_FLAGS,
    accept: FINDING_FLAGS.accept,
    ...TARGET_FLAG,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
  },
  examples: [
    ["show tfplan", "What changes, by address and attribute, with no value"],
    ["show tfplan --values --format markdown > comment.md", "For a reviewer, with sensitive values masked"],
    [
      "show tfplan --format plan-json --show-sensitive | conftest test -",
      "Check a policy. Run `set -o pipefail` first",
    ],
    ["show .", "The addresses in this folder's state"],
  ],

  async run(invocation) {
    const { flags, operands, words, terminal } = invocation;
    const format = chooseFormat(flags, "text");
    if (flags.strict && format !== "plan-json")
      throw usageError("--strict needs --format plan-json", "add it, or leave --strict out");
    const location = operands[0] as string;
    const showSensitive = flags["show-sensitive"];
    const call = { ...(await optionsFor(invocation, "reading")), values: flags.values || showSensitive, showSensitive };
    const exitFor = (plan: Pick<PlanSummary, "errored" | "hasChanges"> | undefined): number => {
      if (!flags["detailed-exitcode"] || !plan) return EXIT.ok;
      return plan.errored ? EXIT.failure : plan.hasChanges ? EXIT.findings : EXIT.ok;
    };
    if (format === "plan-json") {
      const result = await planJsonWithOutcome(location, call);
      await terminal.lines([result.json]);
      explain(terminal, result, showSensitive === true);
      return exitFor(result.outcome) || (flags.strict && result.uncertain.length > 0 ? EXIT.findings : EXIT.ok);
    }
    const summary = await summarise(location, call);
    // Whoever spells the flag as for `tofu` expects its JSON, and a policy finds nothing to refuse in ours.
    if (words.includes("-json"))
      terminal.warn("this JSON is tofucrypt's own summary. For the JSON of `tofu show -json`, use --format plan-json");
    if (format === "json") await terminal.json(summary);
    else await printPage(terminal, summaryPage(summary), format, call.values === true);
    return exitFor(summary.kind === "plan" ? summary : undefined);
  },
});

/** A policy must not pass unnoticed because of something that the JSON lacks. */
function explain(
  terminal: Terminal,
  { missing, uncertain, masked, maskedMore }: PlanJson,
  showSensitive: boolean,
): void {
  terminal.warn(`a policy may pass wrongly if it reads a field that this JSON lacks: ${missing.join(", ")}`);
  for (const { address, path } of uncertain)
    terminal.warn(`${address}: ${path} is written as a string, but may be a number`);
  for (const { address, reason } of maskedMore)
    terminal.warn(`${address}: some unmarked values are masked too, since ${reason}`);
  const which = showSensitive
    ? "values that contain the encryption key or its passphrase are still masked"
    : "sensitive values are masked; --show-sensitive lets a policy see them";
  if (masked) terminal.warn(which);
}
