import { fstatSync } from "node:fs";
import { ownPassphraseWarning } from "../../engine/plan-secrets.ts";
import { readDecrypted, readRaw } from "../../inventory/read.ts";
import { pathOf } from "../../inventory/reference.ts";
import { rawOutput } from "../../transaction/output-file.ts";
import { defineCommand, EXIT, usageError } from "../command.ts";
import {
  BACKEND_FLAGS,
  FROM_FLAGS,
  IN_PLACE_FLAG,
  KEY_FLAGS,
  OUTPUT_FLAG,
  TARGET_FLAG,
  toggle,
  WRITE_FLAGS,
} from "../flags.ts";
import { refuseDryRun, rewriteInPlace } from "../in-place.ts";
import { keyFiles, runFor, writeCall } from "../run.ts";
import { checkOutput, refToRead, writeOutput } from "../streams.ts";

export const decrypt = defineCommand({
  name: "decrypt",
  operands: "[LOCATION]",
  summary: "Decrypt one state or plan, byte for byte",
  flags: {
    ...OUTPUT_FLAG,
    ...IN_PLACE_FLAG,
    raw: toggle("Print the decrypted bytes even if they are not the state or plan that the envelope announces"),
    ...KEY_FLAGS,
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
    const run = await runFor(invocation, "reading");
    const ref = await refToRead(invocation, run, input);
    await checkOutput(invocation, flags.output, [input, pathOf(ref) ?? input, ...keyFiles(invocation)]);
    const call = writeCall(invocation);
    if (flags.raw) {
      await writeOutput(invocation, run, rawOutput(await readRaw(ref, call)), call);
      return EXIT.ok;
    }
    const opened = await readDecrypted(ref, call);
    const { plaintext, method } = opened;
    terminal.detail(`${ref.label}: ${method ? `opened with ${method}` : "plaintext, and no block asks for more"}`);
    await writeOutput(invocation, run, { kind: "plaintext", content: plaintext }, call);
    const toFile = (flags.output ?? "-") !== "-" || fstatSync(1).isFile();
    for (const warning of toFile ? ownPassphraseWarning(opened) : []) terminal.warn(`${ref.label}: ${warning}`);
    return EXIT.ok;
  },
});
