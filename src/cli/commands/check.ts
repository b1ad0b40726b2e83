import { type CheckedTarget, check as checkEngine } from "../../engine/check.ts";
import { defineCommand, EXIT } from "../command.ts";
import { JSON_FLAG, KEY_FLAGS, toggle } from "../flags.ts";
import { runFor } from "../run.ts";

export const check = defineCommand({
  name: "check",
  operands: "",
  summary: "Validate the encryption configuration, contacting nothing",
  flags: {
    keys: toggle("Also encrypt and decrypt a sample with each method, which runs programs and contacts key services"),
    ...JSON_FLAG,
    ...KEY_FLAGS,
  },
  examples: [
    ["check", "Is the configuration valid, and is every variable set?"],
    ["check --keys --var-file prod.tfvars", "Can this role create keys and decrypt with them?"],
  ],

  async run(invocation) {
    const { flags, terminal, signal } = invocation;
    const { deployments } = await runFor(invocation, "reading");
    const report = await checkEngine(await deployments.working.keys(), { keys: flags.keys, signal });
    if (flags.json) {
      await terminal.json({ valid: true, ...report });
      return EXIT.ok;
    }
    await terminal.lines([
      ...report.targets.flatMap(describe),
      ...report.roundTrips.map((method) => `${method} encrypts and decrypts`),
      "The configuration is valid.",
    ]);
    for (const warning of report.warnings) terminal.warn(warning);
    return EXIT.ok;
  },
});

function describe({ name, enforced, methods }: CheckedTarget): string[] {
  return [
    `${name === "remote:" ? "remote states (default)" : name}${enforced ? " (enforced)" : ""}`,
    ...methods.map(
      ({ address, keyProviders }, i) =>
        `  ${i === 0 ? "primary " : "fallback"}  ${[address, ...keyProviders].join(" <- ")}`,
    ),
  ];
}
