import { areSeveral, planJsonWithOutcome, showPlans, show as summarise } from "../../api/review.ts";
import { usageError } from "../../core/errors.ts";
import { printable } from "../../core/printable.ts";
import type { FleetSummary } from "../../review/fleet.ts";
import type { PlanSummary } from "../../review/plan-summary.ts";
import { chooseFormat, defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, FINDING_FLAGS, FROM_FLAGS, KEY_FLAGS, oneOf, TARGET_FLAG, toggle, valued } from "../flags.ts";
import { REVIEW_FLAGS, reviewOptions } from "../review/flags.ts";
import { fleetPage } from "../review/fleet-page.ts";
import { printPage } from "../review/layout.ts";
import { summaryPage } from "../review/pages.ts";
import { optionsFor } from "../run.ts";
import type { Terminal } from "../terminal.ts";

export const show = defineCommand({
  name: "show",
  operands: "LOCATION...",
  summary: "Show what plans will change, or what a state holds",
  flags: {
    format: valued(
      "text (default), markdown, json, or plan-json for the JSON of `tofu show -json`",
      oneOf("--format", ["text", "markdown", "json", "plan-json"]),
    ),
    json: toggle("Print the summary as JSON. With one dash, as for `tofu`, it means --format plan-json"),
    ...REVIEW_FLAGS,
    "detailed-exitcode": toggle("Exit 2 if a plan has changes, and 1 if planning failed"),
    ...KEY_FLAGS,
    accept: FINDING_FLAGS.accept,
    strict: FINDING_FLAGS.strict,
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
    ["show plans --values --format markdown", "One comment for all the plans in a folder"],
    ["show .", "The addresses in this folder's state"],
  ],

  async run(invocation) {
    const { flags, operands, words, terminal } = invocation;
    // Whoever spells the flag as for `tofu` expects its JSON, and a policy would find nothing to refuse in ours.
    const wantsTofuJson = flags.json && words.some((word) => /^-json(=|$)/.test(word));
    if (wantsTofuJson && (flags.format ?? "plan-json") !== "plan-json")
      throw usageError("-json and --format differ", "give one of them");
    const format = wantsTofuJson ? "plan-json" : chooseFormat(flags, "text");
    if (operands.length > 1 && operands.includes("-"))
      throw usageError("standard input cannot be one of several plans", "save it to a file");
    const location = operands[0] as string;
    const call = { ...(await optionsFor(invocation, "reading")), ...reviewOptions(flags) };
    const isFleet = await areSeveral(operands, call);
    const exitFor = (plan: Pick<PlanSummary, "errored" | "hasChanges"> | undefined): number => {
      if (!flags["detailed-exitcode"] || !plan) return EXIT.ok;
      return plan.errored ? EXIT.failure : plan.hasChanges ? EXIT.findings : EXIT.ok;
    };
    if (format === "plan-json") {
      if (isFleet)
        throw usageError(
          "the JSON of `tofu show -json` is of one plan",
          "run the command, and the policy, once for each",
        );
      const { json, outcome } = await planJsonWithOutcome(location, call);
      await terminal.lines([json]);
      return exitFor(outcome);
    }
    const summary = await (isFleet ? showPlans(operands, call) : summarise(location, call));
    if (format === "json")
      await (summary.kind === "plans" ? printFleetJson(terminal, summary) : terminal.json(summary));
    else
      await printPage(
        terminal,
        summary.kind === "plans" ? fleetPage(summary) : summaryPage(summary),
        format,
        call.values === true,
      );
    return exitFor(summary.kind === "state" ? undefined : summary);
  },
});

/** One line, written a plan at a time, so that the text of all the plans is never in memory at once. */
async function printFleetJson(terminal: Terminal, { plans, ...rest }: FleetSummary): Promise<void> {
  const json = (value: unknown): string => printable(JSON.stringify(value));
  await terminal.data(`${json(rest).slice(0, -1)},"plans":[`);
  for (const [i, plan] of plans.entries()) await terminal.data(`${i > 0 ? "," : ""}${json(plan)}`);
  await terminal.data("]}\n");
}
