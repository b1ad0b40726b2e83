import { basename, dirname, join, relative, sep } from "node:path";
import { isConfigFile } from "../../config/folder.ts";
import { ancestors, checkoutOf, isInside, namesIn } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { UNIT_FILES, unitOfCache } from "../../deployments/terragrunt/layout.ts";
import { STACK_FILE } from "../../deployments/terragrunt/stacks.ts";
import type { Inventory } from "../inventory.ts";
import { workTrees } from "../unpacking/git/work-tree.ts";

// Plans under review are often another job's artifact, which can bring a configuration of its own. A configuration can
// run programs and choose keys, so a review uses only the modules that cannot have come with the plans.

/** Those of `folders` that may have been downloaded together with one of `locations`. All are real paths. */
export async function mayBeDownloaded(
  { site, deployments, top }: Inventory,
  folders: readonly string[],
  locations: readonly string[],
  { signal }: Call,
): Promise<string[]> {
  // A download may bring a repository of its own, so git is asked only in the working folder's.
  const git = workTrees({ env: deployments.inputs.env, signal })(top);
  const tracks = async (path: string): Promise<boolean> => (await git?.tracks(path)) === true;
  // In a container, git may be missing or refuse the checkout's owner.
  const hasGit =
    git !== undefined &&
    (await tracks(top).then(
      () => true,
      () => false,
    ));

  async function isTracked(folder: string): Promise<boolean> {
    const checkout = checkoutOf(folder) ?? top;
    // Git tracks a submodule as a whole.
    if (checkout !== top) return tracks(checkout);
    const stack = ancestors(folder).findLast((each) => basename(each) === ".terragrunt-stack");
    if (stack) return tracks(join(dirname(stack), STACK_FILE));
    for (const name of namesIn(folder))
      if ((isConfigFile(name) || UNIT_FILES.includes(name)) && (await tracks(join(folder, name)))) return true;
    return false;
  }

  // Without git, only the way from the working folder to a location is suspect, from its first step on.
  const firstStep = (path: string): string | undefined => relative(site.folder, path).split(sep)[0];
  const suspect = new Set(locations.map(firstStep));
  const declared = new Set(deployments.declaredFolders);
  const downloaded: string[] = [];
  for (const folder of new Set(folders)) {
    const isNamedByUser = isInside(folder, site.folder) || declared.has(folder);
    if (isNamedByUser || unitOfCache(folder) !== undefined) continue;
    const isOwn = isInside(top, folder) && (hasGit ? await isTracked(folder) : !suspect.has(firstStep(folder)));
    if (!isOwn) downloaded.push(folder);
  }
  return downloaded;
}
