import { once } from "../core/memo.ts";
import { checkoutOf } from "../core/paths.ts";
import type { Deployments } from "../deployments/deployments.ts";
import type { Site } from "../deployments/inputs.ts";
import { isDataFolder } from "./data-folder.ts";
import { isModuleFolder, walk } from "./walk.ts";

// The inventory turns locations into references: each stored file, with the deployment whose key it has or should get.
// `finding/` searches folders and stores, `owning/` decides whose each file is, and `unpacking/` looks inside archives
// and git. None of it takes a lock or changes anything.

export interface Inventory {
  readonly site: Site;
  readonly deployments: Deployments;
  /** The top of the working folder's git checkout, or else the working folder. */
  readonly top: string;
  /** The folders below `top` that have configuration files or are Terragrunt units. */
  modules(): Promise<readonly string[]>;
}

export function openInventory(site: Site, deployments: Deployments): Inventory {
  const top = checkoutOf(site.folder) ?? site.folder;
  const modules = once(async () => {
    const found: string[] = [];
    for await (const visit of walk(top, (path) => isDataFolder(path, deployments.inputs.env), site))
      if (isModuleFolder(visit)) found.push(visit.path);
    return found;
  });
  return { site, deployments, top, modules };
}
