import { list as listDeployments } from "../../api/folders.ts";
import { plural, printFailure } from "../batch-output.ts";
import { defineCommand, EXIT } from "../command.ts";
import { printFindings } from "../findings.ts";
import { BACKEND_FLAGS, BATCH_FLAGS, JSON_FLAG, KEY_FLAGS } from "../flags.ts";
import { deploymentLines } from "../list-text.ts";
import { optionsFor } from "../run.ts";

const { local, exclude, shard } = BATCH_FLAGS;

export const list = defineCommand({
  name: "list",
  operands: "[LOCATION...]",
  summary: "List each deployment, its states, and where its key comes from",
  flags: { ...JSON_FLAG, ...KEY_FLAGS, ...BACKEND_FLAGS, local, exclude, shard },
  examples: [
    ["list", "What would migrate or rotate touch here, and what is not covered?"],
    ["list -d '*/prod' --json", "Only these deployments, for a script"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const options = {
      ...(await optionsFor(invocation, "listing")),
      locations: operands.length > 0 ? operands : undefined,
    };
    let failed = 0;
    const failedNames: string[] = [];
    for await (const result of listDeployments(options)) {
      if (flags.json) await terminal.json(result);
      if (result.type === "deployment") {
        if (!flags.json) await terminal.lines([...deploymentLines(result), ""]);
        if (result.error) failedNames.push(result.deployment);
        if (result.error) printFailure(terminal, result.deployment, result.error);
        continue;
      }
      // Each failure has been printed already.
      const said = new Set([...failedNames, ...result.errors.map(({ location }) => location)]);
      const gaps = result.notCovered
        .filter(({ location }) => !said.has(location))
        .map(({ location, reason }) => `  ${location}: ${reason}`);
      const total = `${plural(result.deployments, "deployment")}, ${plural(result.files, "file")}`;
      if (!flags.json) await terminal.lines([...(gaps.length > 0 ? ["Not covered:", ...gaps, ""] : []), total]);
      for (const error of result.errors) printFailure(terminal, error.location, error);
      printFindings(
        terminal,
        result.findings.filter(({ code }) => code !== "not-covered" && code !== "no-state"),
      );
      failed = result.failed;
    }
    return failed > 0 ? EXIT.failure : EXIT.ok;
  },
});
