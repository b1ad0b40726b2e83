import type { Finding } from "../core/findings.ts";
import { type CheckedDeployment, Checker, deploymentsToCheck, standsForSeveral } from "../operations/check.ts";
import { type BlockRequest, type Started, startEncrypting } from "../operations/init/block.ts";
import { type Proposal, proposeManifest } from "../operations/init/manifest.ts";
import type { AcceptOptions, BatchOptions, ReadOptions } from "./options.ts";
import { protect, runFor, withRun } from "./run.ts";

export { MANIFEST } from "../deployments/manifest/manifest.ts";
export { TEMPLATE_PROVIDERS } from "../operations/init/template.ts";

// The jobs that set a configuration up, and check it.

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
