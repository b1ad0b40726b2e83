import { check as checkAll } from "../../api/setup.ts";
import type { CheckedTarget, CheckReport } from "../../engine/check.ts";
import { printFailure, tally } from "../batch-output.ts";
import { defineCommand, EXIT } from "../command.ts";
import { printFindings } from "../findings.ts";
import { FINDING_FLAGS, JSON_FLAG, KEY_FLAGS, RECOVERY_FLAG, toggle } from "../flags.ts";
import { optionsFor } from "../run.ts";

export const check = defineCommand({
  name: "check",
  operands: "[LOCATION...]",
  summary: "Check the encryption block for errors",
  flags: {
    keys: toggle("Also try each key on a sample. This runs the configured programs and contacts the key services"),
    ...JSON_FLAG,
    ...KEY_FLAGS,
    ...FINDING_FLAGS,
    ...RECOVERY_FLAG,
  },
  examples: [
    ["check", "Is the configuration valid, and is every variable set?"],
    ["check --keys --var-file prod.tfvars", "Can this role create keys and decrypt with them?"],
    ["check .", "Every deployment in this folder and below it"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const checked = await checkAll(operands, flags.keys, await optionsFor(invocation, "reading"));
    if ("one" in checked) {
      const { one } = checked;
      if (flags.json) await terminal.json(one);
      else await terminal.lines([...linesOf(one), ...(one.valid ? ["The configuration is valid."] : [])]);
      return printFindings(terminal, one.findings, flags.strict);
    }
    const { all, findings } = checked;
    for (const result of all) {
      const { deployment, error } = result;
      if (flags.json) await terminal.json(result);
      else if (!error) await terminal.lines([deployment, ...linesOf(result).map((line) => `  ${line}`)]);
      if (error) printFailure(terminal, deployment, error);
    }
    printFindings(terminal, findings, flags.strict);
    const failed = all.filter(({ valid }) => !valid).length;
    if (flags.json) await terminal.json({ type: "summary", deployments: all.length, failed, findings });
    else await terminal.lines([tally(all.length, { valid: all.length - failed, failed }, "deployment")]);
    return failed > 0 ? EXIT.failure : EXIT.ok;
  },
});

function linesOf({ targets, roundTrips }: CheckReport): string[] {
  return [...targets.flatMap(describe), ...roundTrips.map((method) => `${method} encrypts and decrypts`)];
}

function describe({ name, enforced, methods }: CheckedTarget): string[] {
  return [
    `${name === "remote:" ? "remote states (default)" : name}${enforced ? " (enforced)" : ""}`,
    ...methods.map(
      ({ address, keyProviders, members }, i) =>
        `  ${i === 0 ? "primary " : "fallback"}  ${[address, ...keyProviders, ...(members ? [`any of ${members.map(({ name }) => name).join(", ")}`] : [])].join(" <- ")}`,
    ),
  ];
}
