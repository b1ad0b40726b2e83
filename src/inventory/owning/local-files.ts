import { refusal } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import { factsOf, realPath } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { guardOf } from "../../stores/local/store.ts";
import { isBackendSettings } from "../data-folder.ts";
import type { Inventory } from "../inventory.ts";
import { type Claim, type Failure, type StateRef, storedRef } from "../reference.ts";
import type { Owned, Ownership } from "./ownership.ts";
import { settle } from "./rivals.ts";
import { around } from "./survey.ts";

/** One reference for each file, however many of `paths` lead to it. `surveyed` must cover the paths. */
export async function localRefs(
  inventory: Inventory,
  surveyed: Ownership,
  paths: readonly string[],
  alone: boolean,
  call: Call,
): Promise<(StateRef | Failure)[]> {
  const byIdentity = new Map<string, string[]>();
  for (const path of paths) memo(byIdentity, factsOf(path)?.identity ?? path, () => []).push(path);

  const files = Array.from(byIdentity, ([identity, aliases]) => {
    // The file's own path comes before a link to it.
    const sorted = [...new Set(aliases)].sort(
      (a, b) => Number(realPath(a) !== a) - Number(realPath(b) !== b) || (a < b ? -1 : 1),
    );
    return { identity, paths: sorted as [string] };
  });
  const ownership = await withOwnersOpened(surveyed, files);

  const results: (StateRef | Failure)[] = [];
  for (const file of files) {
    try {
      const refs = [];
      for (const owned of await claimsOn(inventory, ownership, file, alone))
        refs.push(await refOf(inventory, owned, alone));
      results.push(await settle(inventory, refs, call));
    } catch (error) {
      call.signal?.throwIfAborted();
      results.push({ label: inventory.site.files.label(file.paths[0]), error });
    }
  }
  return results;
}

/** The claims that a file at this path would have. It need not exist. */
export async function claimsAt(inventory: Inventory, surveyed: Ownership, path: string): Promise<Claim[]> {
  const file = { identity: factsOf(path)?.identity ?? path, paths: [path] } as const;
  const ownership = await withOwnersOpened(await surveyed.with(around([path])), [file]);
  return (await claimsOn(inventory, ownership, file, false)).map(({ claim }) => claim);
}

interface LocalFile {
  readonly identity: string;
  readonly paths: readonly [string];
}

/** The index in which the deployments that may own these files are opened, in place of their outlines. */
async function withOwnersOpened(ownership: Ownership, files: readonly LocalFile[]): Promise<Ownership> {
  const suspects = new Set<Deployment>();
  for (const { identity, paths } of files) {
    // A file whose claims fail is reported when they are asked for again.
    for (const { claim } of await ownership.claimsOn(identity, paths).catch(() => [])) {
      suspects.add(claim.deployment);
      // A file that nobody owns may be named by the backend of a unit that has not been run yet.
      if (claim.doubt?.kind === "unknown-backend") for (const other of ownership.unknown.keys()) suspects.add(other);
    }
  }
  const outlines = [...suspects].filter(({ inputs }) => inputs.declared?.failure);
  return ownership.with({ inUse: outlines.map(({ folder }) => folder.path) });
}

async function claimsOn(
  { deployments }: Inventory,
  ownership: Ownership,
  { identity, paths }: LocalFile,
  alone: boolean,
): Promise<Owned[]> {
  const claims = await ownership.claimsOn(identity, paths);
  const [{ claim, path, refusal }] = claims as [Owned];
  const isOwnerless = !claim.deployment.inputs.declared && !claim.deployment.folder.mentions();
  if (!alone || !isOwnerless || deployments.patterns.length === 0) return claims;
  return [{ path, refusal, claim: { ...claim, deployment: await deployments.working(), basis: "working-folder" } }];
}

async function refOf(
  { site: { files }, deployments }: Inventory,
  { claim, path, refusal }: Owned,
  alone: boolean,
): Promise<StateRef> {
  if ([path, realPath(path)].some((name) => isBackendSettings(name, deployments.inputs.env))) throw backendSettings();
  const more = { group: files.label(await guardOf(path)), size: factsOf(path)?.size };
  return storedRef({ store: files, name: path, refusal }, { ...claim, alone }, more);
}

function backendSettings(): Error {
  return refusal(
    "it holds backend settings, not a state",
    "OpenTofu needs this file in plaintext; the state itself is in the backend",
  );
}
