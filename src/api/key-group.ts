import { primitives } from "#primitives";
import { encodeBase64 } from "../core/base64.ts";
import { decodeJson } from "../core/json.ts";
import { damagedMetadata } from "../core/metadata.ts";
import { Runtime } from "../core/runtime.ts";
import { builtinPlugins } from "../plugins.ts";
import type { ReadOptions } from "./options.ts";

/** OpenTofu kills the program after a minute, and then shows no reason. */
const GROUP_LIMIT_MS = 50_000;

/** The reply to one request of OpenTofu's `external` key provider, from the key group in `file`. */
export async function keyGroupReply(
  file: string,
  readRequest: () => Promise<Uint8Array>,
  { dir: folder, timeoutMs, signal }: ReadOptions & { readonly dir: string },
): Promise<unknown> {
  const { env } = process;
  // That module brings in all that a run on deployments needs, which would double the time of each call.
  const recoveryKeys = env.TOFUCRYPT_RECOVERY_KEY_FILE
    ? await (await import("../operations/run.ts")).recoveryKeysOf({ folder, env })
    : {};
  const runtime = new Runtime({
    plugins: builtinPlugins,
    primitives,
    env,
    timeoutMs,
    ...recoveryKeys,
  });
  try {
    const { openGroup } = await import("../groups/provider.ts");
    const group = openGroup(file, builtinPlugins, runtime.context(folder), { limitMs: GROUP_LIMIT_MS });
    const request = await readRequest();
    if (decodeJson(request) === undefined) throw damagedMetadata("the request on standard input is not JSON");
    // To read, tofu wants an encryption key too, and drops it. The file's own key needs no further member.
    const recovered = await group.recoverKey(request, { signal });
    if (recovered) await group.checkPassphrases(request, { signal });
    const { key, meta } = recovered ? { key: recovered, meta: request } : await group.createKey({ signal });
    // A provider that is chained to this one must never get an empty key, so where there is none it gets a useless one.
    const decryptionKey = recovered?.reveal() ?? primitives.randomBytes(group.keyLength);
    const keys = { encryption_key: encodeBase64(key.reveal()), decryption_key: encodeBase64(decryptionKey) };
    return { keys, meta: decodeJson(meta) };
  } finally {
    await runtime.close();
  }
}
