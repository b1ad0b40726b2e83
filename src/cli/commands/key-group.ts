import { isatty } from "node:tty";
import { primitives } from "#primitives";
import { encodeBase64 } from "../../core/base64.ts";
import { decodeJson } from "../../core/json.ts";
import { damagedMetadata } from "../../core/metadata.ts";
import { Runtime } from "../../core/runtime.ts";
import { recoveryKeyOf } from "../../operations/run.ts";
import { builtinPlugins } from "../../plugins.ts";
import { defineCommand, EXIT, usageError } from "../command.ts";
import { KEY_FLAGS } from "../flags.ts";
import { readInput } from "../input.ts";

const HEADER = { magic: "OpenTofu-External-Key-Provider", version: 1 };
/** OpenTofu kills the program after a minute, and then shows no reason. */
const LIMIT_MS = 50_000;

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
    const { env } = process;
    const runtime = new Runtime({
      plugins: builtinPlugins,
      primitives,
      env,
      timeoutMs: flags.timeout,
      recoveryKey: await recoveryKeyOf({ folder, env }),
    });
    invocation.defer(() => runtime.close());
    const { openGroup } = await import("../../groups/provider.ts");
    const group = openGroup(operands[0] as string, builtinPlugins, runtime.context(folder), { limitMs: LIMIT_MS });

    const request = await readInput(invocation, "-");
    if (decodeJson(request) === undefined) throw damagedMetadata("the request on standard input is not JSON");
    // To read, tofu wants an encryption key too, and drops it. The file's own key needs no further member.
    const recovered = await group.recoverKey(request, { signal });
    const { key, meta } = recovered ? { key: recovered, meta: request } : await group.createKey({ signal });
    const text = encodeBase64(key.reveal());
    await terminal.json({ keys: { encryption_key: text, decryption_key: recovered && text }, meta: decodeJson(meta) });
    return EXIT.ok;
  },
});
