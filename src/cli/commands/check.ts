import type { Deployments } from "../../deployments/deployments.ts";
import { type CheckedTarget, type CheckReport, check as checkEngine } from "../../engine/check.ts";
import { type CheckedDeployment, checkDeployments } from "../../operations/check.ts";
import { printFailure, tally } from "../batch-output.ts";
import { defineCommand, EXIT, type Invocation } from "../command.ts";
import { JSON_FLAG, KEY_FLAGS, RECOVERY_FLAG, toggle } from "../flags.ts";
import { runFor } from "../run.ts";

export const check = defineCommand({
  name: "check",
  operands: "[LOCATION...]",
  summary: "Check the encryption block for errors",
  flags: {
    keys: toggle("Also try each key on a sample. This runs the configured programs and contacts the key services"),
    ...JSON_FLAG,
    ...KEY_FLAGS,
    ...RECOVERY_FLAG,
  },
  examples: [
    ["check", "Is the configuration valid, and is every variable set?"],
    ["check --keys --var-file prod.tfvars", "Can this role create keys and decrypt with them?"],
    ["check .", "Every deployment in this folder and below it"],
  ],

  async run(invocation) {
    const { flags, operands, folder, terminal, signal } = invocation;
    const run = await runFor(invocation, "reading");
    const options = { keys: flags.keys, signal };
    if (operands.length > 0 || standsForSeveral(run.deployments, folder))
      return printAll(
        invocation,
        await checkDeployments(run, operands.length > 0 ? operands : ["."], options),
        flags.json,
      );

    const deployment = await run.deployments.working();
    const report = await checkEngine(await deployment.keys(), options);
    if (flags.json) {
      await terminal.json({ valid: true, deployment: deployment.name, ...report });
      return EXIT.ok;
    }
    await terminal.lines([...linesOf(report), "The configuration is valid."]);
    for (const warning of report.warnings) terminal.warn(warning);
    return EXIT.ok;
  },
});

/** A folder with several deployments, the manifest's own folder, or a folder that has no configuration to check. */
function standsForSeveral(deployments: Deployments, folder: string): boolean {
  const { config, passphrase, env } = deployments.inputs;
  if (config) return false;
  const selected = deployments.declaredWithin(folder).filter((candidate) => deployments.isSelected(candidate));
  if (folder === deployments.manifest?.folder || deployments.at(folder).length > 1) return selected.length > 1;
  const isChosen = passphrase || env.TF_ENCRYPTION || deployments.patterns.length > 0;
  return !isChosen && !deployments.isDeclared(folder) && !deployments.folderAt(folder).mentions();
}

function linesOf({ targets, roundTrips }: CheckReport): string[] {
  return [...targets.flatMap(describe), ...roundTrips.map((method) => `${method} encrypts and decrypts`)];
}

async function printAll(
  { terminal }: Pick<Invocation, "terminal">,
  all: readonly CheckedDeployment[],
  json: boolean | undefined,
): Promise<number> {
  for (const result of all) {
    const { deployment, error, warnings } = result;
    if (json) await terminal.json(result);
    else if (!error) await terminal.lines([deployment, ...linesOf(result).map((line) => `  ${line}`)]);
    if (error) printFailure(terminal, deployment, error);
    for (const warning of json ? [] : warnings) terminal.warn(`${deployment}: ${warning}`);
  }
  const failed = all.filter(({ valid }) => !valid).length;
  if (json) await terminal.json({ type: "summary", deployments: all.length, failed });
  else await terminal.lines([tally(all.length, { valid: all.length - failed, failed }, "deployment")]);
  return failed > 0 ? EXIT.failure : EXIT.ok;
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
