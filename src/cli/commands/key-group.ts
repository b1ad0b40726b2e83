import { isatty } from "node:tty";
import { keyGroupReply } from "../../api/key-group.ts";
import { usageError } from "../../core/errors.ts";
import { defineCommand, EXIT } from "../command.ts";
import { KEY_FLAGS } from "../flags.ts";
import { readInput } from "../input.ts";

const HEADER = { magic: "OpenTofu-External-Key-Provider", version: 1 };

export const keyGroup = defineCommand({
  name: "key-group",
  operands: "FILE",
  summary: "Act as the key provider for a group of keys, any one of which opens the state",
  flags: { timeout: KEY_FLAGS.timeout },
  examples: [["key-group keys.hcl", 'What tofu runs for command = ["tofucrypt", "key-group", "keys.hcl"]']],

  async run(invocation) {
    const { flags, operands, folder, terminal, signal } = invocation;
    if (isatty(0) || isatty(1))
      throw usageError(
        "key-group prints keys, and is for tofu to run",
        "to test a group, run `tofucrypt check --keys`",
      );
    await terminal.json(HEADER);
    const options = { dir: folder, timeoutMs: flags.timeout, signal };
    await terminal.json(await keyGroupReply(operands[0] as string, () => readInput(invocation, "-"), options));
    return EXIT.ok;
  },
});
