import { fstatSync } from "node:fs";
import { decryptFile } from "../../api/files.ts";
import { usageError } from "../../core/errors.ts";
import { defineCommand } from "../command.ts";
import {
  BACKEND_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  GUARD_FLAGS,
  IN_PLACE_FLAG,
  KEY_FLAGS,
  OUTPUT_FLAG,
  TARGET_FLAG,
  toggle,
  WRITE_FLAGS,
} from "../flags.ts";
import { refuseDryRun, rewriteInPlace } from "../in-place.ts";
import { keyFiles, optionsFor } from "../run.ts";
import { checkOutput, outputOf, printDelivered } from "../streams.ts";

export const decrypt = defineCommand({
  name: "decrypt",
  operands: "[LOCATION]",
  summary: "Decrypt one state or plan, byte for byte",
  flags: {
    ...OUTPUT_FLAG,
    ...IN_PLACE_FLAG,
    raw: toggle("Print the decrypted bytes even if they are not the state or plan that the envelope announces"),
    ...KEY_FLAGS,
    ...FINDING_FLAGS,
    ...GUARD_FLAGS,
    ...TARGET_FLAG,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
    ...WRITE_FLAGS,
  },
  examples: [
    ["decrypt . | jq .serial", "The selected workspace's state, wherever this folder's backend keeps it"],
    ["decrypt -C infra --var-file prod.tfvars tfplan -o tfplan.zip", "A plan, in another folder"],
    ["decrypt --ask-passphrase backup.tfstate", "With a passphrase and no configuration"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    if (flags["in-place"] && flags.raw)
      throw usageError("--in-place and --raw exclude each other", "use -o with --raw");
    if (flags["in-place"]) return rewriteInPlace(invocation, "decrypt");
    refuseDryRun(invocation);
    const [input = "-"] = operands;
    const output = outputOf(flags);
    await checkOutput(invocation, output, [input, ...keyFiles(invocation)]);
    const result = await decryptFile(
      { location: input, output, raw: flags.raw },
      await optionsFor(invocation, "reading"),
    );
    const { location, method, planNotes } = result;
    if (!flags.raw)
      terminal.detail(`${location}: ${method ? `opened with ${method}` : "plaintext, and no block asks for more"}`);
    const status = await printDelivered(invocation, result);
    if (output !== undefined || fstatSync(1).isFile())
      for (const note of planNotes) terminal.warn(`${location}: ${note}`);
    return status;
  },
});
