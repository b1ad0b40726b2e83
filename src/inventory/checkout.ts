import { join } from "node:path";
import { ancestors, factsOf, isInside } from "../core/paths.ts";
import { findFiles, nothingFound } from "./find-files.ts";
import type { Inventory } from "./inventory.ts";

/** Any root module in the working folder's git checkout may name a file that lies elsewhere, or read its state. */
export async function surveyCheckout(inventory: Inventory, walked: readonly string[]): Promise<void> {
  const { site, deployments, ownership } = inventory;
  const top = ancestors(site.folder).find((above) => factsOf(join(above, ".git"))) ?? site.folder;
  const around = nothingFound();
  if (!walked.some((folder) => isInside(folder, top)))
    await findFiles(inventory, top, around, { signal: site.signal, wanted: () => false });
  const declared = deployments.manifest?.byFolder.keys() ?? [];
  await ownership.survey(new Set([...around.modules, ...declared, ...ancestors(site.folder)]), false);
}
