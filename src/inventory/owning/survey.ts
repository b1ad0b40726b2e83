import { dirname } from "node:path";
import { decodeText } from "../../core/bytes.ts";
import { ancestors, isInside, realPath } from "../../core/paths.ts";
import { SNIFF_BYTES, sniff } from "../../format/sniff.ts";
import { isStateName } from "../../stores/local/names.ts";
import type { Inventory } from "../inventory.ts";
import { readHead } from "../walk.ts";
import { Ownership, type Survey } from "./ownership.ts";

/** What a caller has found already. */
export interface Known {
  /** The folders that it searched, and the modules in them. */
  readonly walked?: readonly string[];
  readonly modules?: readonly string[];
  /** The folders whose deployments the run works on. */
  readonly inUse?: readonly string[];
  /** The folders that must not count as modules. */
  readonly ignored?: readonly string[];
}

/**
 * The index of every root module that could name one of `paths` or read its state: those above the paths, those of the
 * manifest, and all in the working folder's checkout.
 */
export async function surveyOwners(
  inventory: Inventory,
  paths: readonly string[],
  { walked = [], modules = [], inUse = [], ignored = [] }: Known = {},
): Promise<Ownership> {
  const { site, deployments, top } = inventory;
  await deployments.runCommands();
  const { folders, holdingStates } = around(paths);
  return Ownership.of(
    deployments,
    {
      inUse,
      holdingStates,
      folders: [
        ...modules,
        ...walked.flatMap(ancestors),
        ...folders,
        ...(walked.some((folder) => isInside(folder, top)) ? [] : await inventory.modules()),
        ...deployments.declaredFolders,
        ...ancestors(site.folder),
      ],
    },
    new Set(ignored),
  );
}

/** What must be surveyed to know whose these files are. */
export function around(paths: readonly string[]): Omit<Survey, "inUse"> {
  const parents = new Set(paths.flatMap((path) => [dirname(path), dirname(realPath(path))]));
  return {
    folders: [...parents].flatMap((path) => ancestors(realPath(path))),
    holdingStates: paths.filter((path) => !isStateName(path) && beginsState(path)).map((path) => dirname(path)),
  };
}

function beginsState(path: string): boolean {
  try {
    const head = readHead(path, new Uint8Array(SNIFF_BYTES));
    return sniff(head) !== undefined && /"(serial|lineage|check_results)"/.test(decodeText(head));
  } catch {
    return false;
  }
}
