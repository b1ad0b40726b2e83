import { primitives } from "#primitives";
import { encodeBase64 } from "../core/base64.ts";
import type { Finding } from "../core/findings.ts";
import { decodeJson } from "../core/json.ts";
import { damagedMetadata } from "../core/metadata.ts";
import { Runtime } from "../core/runtime.ts";
import { type CheckedDeployment, Checker, deploymentsToCheck, standsForSeveral } from "../operations/check.ts";
import { type BlockRequest, type Started, startEncrypting } from "../operations/init/block.ts";
import { type Proposal, proposeManifest } from "../operations/init/manifest.ts";
import { recoveryKeysOf } from "../operations/run.ts";
import { builtinPlugins } from "../plugins.ts";
import type { AcceptOptions, BatchOptions, ReadOptions } from "./options.ts";
import { protect, runFor, withRun } from "./run.ts";

export { MANIFEST } from "../deployments/manifest/manifest.ts";
export { TEMPLATE_PROVIDERS } from "../operations/init/template.ts";

// The jobs that set a configuration up, check it, and serve it to `tofu`.

export type Checked =
  | { readonly one: Omit<CheckedDeployment, "type" | "error"> }
  | { readonly all: readonly CheckedDeployment[]; readonly findings: readonly Finding[] };

/** Checks the deployments in `folders`, or without any the working folder's. With `keys`, it tries each key too. */
export function check(
  folders: readonly string[],
  keys: boolean | undefined,
  options: BatchOptions & AcceptOptions,
): Promise<Checked> {
  return withRun(options, "working", async (run) => {
    const checker = new Checker(run, { ...options, keys });
    if (folders.length === 0 && !standsForSeveral(run))
      return { one: await checker.check(await run.deployments.working()) };
    const all = await checker.checkAll(await deploymentsToCheck(run, folders.length > 0 ? folders : ["."], options));
    return { all, findings: checker.findings.list() };
  });
}

/** Writes an `encryption` block for the working folder, or without `output` only gives its text. */
export function init(request: BlockRequest, options: ReadOptions & AcceptOptions): Promise<Started> {
  return withRun(options, "listing", (run) => protect(options, () => startEncrypting(run, request, options)));
}

/** Guesses a manifest from the files below the working folder. It reads no manifest and no state, and uses no key. */
export async function initFleet(
  output: string | undefined,
  options: ReadOptions & { readonly local?: boolean | undefined },
): Promise<Proposal> {
  const run = await runFor(options, "listing", { manifest: null });
  return proposeManifest(run, output, options).finally(run.close);
}

/** OpenTofu kills the program after a minute, and then shows no reason. */
const GROUP_LIMIT_MS = 50_000;

/** The reply to one request of OpenTofu's `external` key provider, from the key group in `file`. */
export async function keyGroupReply(
  file: string,
  readRequest: () => Promise<Uint8Array>,
  { dir: folder, timeoutMs, signal }: ReadOptions & { readonly dir: string },
): Promise<unknown> {
  const { env } = process;
  const runtime = new Runtime({
    plugins: builtinPlugins,
    primitives,
    env,
    timeoutMs,
    ...(await recoveryKeysOf({ folder, env })),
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
