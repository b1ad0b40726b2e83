import { encryptFile } from "../../api/files.ts";
import { defineCommand } from "../command.ts";
import {
  BACKEND_FLAGS,
  FINDING_FLAGS,
  GUARD_FLAGS,
  IN_PLACE_FLAG,
  KEY_FLAGS,
  OUTPUT_FLAG,
  SAME_KEY_FLAG,
  TARGET_FLAG,
  WRITE_FLAGS,
} from "../flags.ts";
import { refuseDryRun, rewriteInPlace } from "../in-place.ts";
import { nameOf, readInput } from "../input.ts";
import { keyFiles, optionsFor } from "../run.ts";
import { checkOutput, outputOf, printDelivered } from "../streams.ts";

export const encrypt = defineCommand({
  name: "encrypt",
  operands: "[FILE]",
  summary: "Encrypt one state or plan",
  flags: {
    ...OUTPUT_FLAG,
    ...IN_PLACE_FLAG,
    ...KEY_FLAGS,
    ...FINDING_FLAGS,
    ...SAME_KEY_FLAG,
    ...GUARD_FLAGS,
    ...TARGET_FLAG,
    ...BACKEND_FLAGS,
    ...WRITE_FLAGS,
  },
  examples: [
    ["encrypt --in-place terraform.tfstate", "With the configuration of the root module that owns it"],
    ["encrypt --passphrase-env PLAN_KEY < tfplan > tfplan.enc", "With a passphrase and no configuration"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    if (flags["in-place"]) return rewriteInPlace(invocation, "encrypt");
    refuseDryRun(invocation);
    const [input = "-"] = operands;
    await checkOutput(invocation, flags.output, [input, ...keyFiles(invocation)]);
    const bytes = await readInput(invocation, input);
    const label = nameOf(invocation, input);
    const request = { bytes, label, input: input === "-" ? undefined : input, output: outputOf(flags) };
    const result = await encryptFile(request, await optionsFor(invocation, "writing"));
    const status = await printDelivered(invocation, result);
    if (result.savedAs) terminal.note(`${label} was saved as ${result.savedAs}; it is encrypted as plain UTF-8`);
    return status;
  },
});
