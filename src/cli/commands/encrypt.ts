import { resolve } from "node:path";
import { about } from "../../core/errors.ts";
import { encryption } from "../../operations/encrypt.ts";
import { defineCommand, EXIT } from "../command.ts";
import {
  BACKEND_FLAGS,
  IN_PLACE_FLAG,
  KEY_FLAGS,
  OUTPUT_FLAG,
  SAME_KEY_FLAG,
  TARGET_FLAG,
  WRITE_FLAGS,
} from "../flags.ts";
import { refuseDryRun, rewriteInPlace } from "../in-place.ts";
import { nameOf, readInput } from "../input.ts";
import { keyFiles, runFor, writeCall } from "../run.ts";
import { checkOutput, writeOutput } from "../streams.ts";

export const encrypt = defineCommand({
  name: "encrypt",
  operands: "[FILE]",
  summary: "Encrypt one state or plan",
  flags: {
    ...OUTPUT_FLAG,
    ...IN_PLACE_FLAG,
    ...KEY_FLAGS,
    ...SAME_KEY_FLAG,
    ...TARGET_FLAG,
    ...BACKEND_FLAGS,
    ...WRITE_FLAGS,
  },
  examples: [
    ["encrypt --in-place terraform.tfstate", "With the configuration of the root module that owns it"],
    ["encrypt --passphrase-env PLAN_KEY < tfplan > tfplan.enc", "With a passphrase and no configuration"],
  ],

  async run(invocation) {
    const { flags, operands, folder, terminal } = invocation;
    if (flags["in-place"]) return rewriteInPlace(invocation, "encrypt");
    refuseDryRun(invocation);
    const [input = "-"] = operands;
    await checkOutput(invocation, flags.output, [input, ...keyFiles(invocation)]);
    const bytes = await readInput(invocation, input);
    const run = await runFor(invocation, "writing");
    const path = (name = "-"): string | undefined => (name === "-" ? undefined : resolve(folder, name));
    const name = nameOf(invocation, input);
    const output = await encryption(run, bytes, { input: path(input), output: path(flags.output) }).catch((error) =>
      Promise.reject(about(name, error)),
    );
    await writeOutput(invocation, run, output, writeCall(invocation, ["encrypt", input, "-o"]));
    if (output.savedAs) terminal.note(`${name} was saved as ${output.savedAs}; it is encrypted as plain UTF-8`);
    return EXIT.ok;
  },
});
