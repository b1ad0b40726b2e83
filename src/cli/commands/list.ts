import { discover } from "../../inventory/finding/discover.ts";
import { list as listDeployments } from "../../operations/list.ts";
import { errorReport } from "../../operations/report.ts";
import { plural, printFailure } from "../batch-output.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, BATCH_FLAGS, JSON_FLAG, KEY_FLAGS } from "../flags.ts";
import { deploymentLines } from "../list-text.ts";
import { runFor } from "../run.ts";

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
    const { flags, operands, terminal, signal } = invocation;
    const run = await runFor(invocation, "listing");
    const discovery = await discover(run, operands.length > 0 ? operands : ["."], {
      ...flags,
      mayBeEmpty: true,
      signal,
    });
    for (const { label, error, deployment } of discovery.failures)
      if (!deployment) printFailure(terminal, label, errorReport(error, label));
    let failed = 0;
    for await (const result of listDeployments(run, discovery)) {
      if (flags.json) await terminal.json(result);
      if (result.type === "deployment") {
        if (!flags.json) await terminal.lines([...deploymentLines(result), ""]);
        if (result.error) printFailure(terminal, result.deployment, result.error);
        continue;
      }
      const gaps = result.notCovered.map(({ location, reason }) => `  ${location}: ${reason}`);
      const total = `${plural(result.deployments, "deployment")}, ${plural(result.files, "file")}`;
      if (!flags.json) await terminal.lines([...(gaps.length > 0 ? ["Not covered:", ...gaps, ""] : []), total]);
      failed = result.failed;
    }
    return failed > 0 ? EXIT.failure : EXIT.ok;
  },
});
