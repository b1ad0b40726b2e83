import { flagWords, pathOperand } from "../core/printable.ts";
import { commandWords } from "../deployments/command.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import type { Inventory } from "../inventory/inventory.ts";

// A batch prints further commands, such as `scrub` and `unlock`. These words make them select the same states.

export function selectionWords(
  { site, deployments }: Inventory,
  { locations, selection }: Pick<Discovery, "locations" | "selection">,
): string[] {
  const { inputs, patterns } = deployments;
  return [
    ...(locations.join() === "." ? [] : locations.map(pathOperand)),
    ...patterns.flatMap((pattern) => flagWords("-d", pattern)),
    ...(selection.exclude ?? []).flatMap((glob) => flagWords("--exclude", glob)),
    ...(inputs.workspace ? flagWords("--workspace", inputs.workspace) : []),
    ...(site.noTerragrunt ? ["--no-terragrunt"] : []),
  ];
}

/** What follows `tofucrypt unlock ID`. That command needs no key. */
export function batchPlaceOf(inventory: Inventory, discovery: Discovery): string[] {
  const { env, variableFlags, backendFlags } = inventory.deployments.inputs;
  return commandWords(inventory.site, { env, variableFlags, backendFlags }, selectionWords(inventory, discovery)).slice(
    1,
  );
}
