import { resolve } from "node:path";
import { TofucryptError } from "../../core/errors.ts";
import { givenPath } from "../../core/given-path.ts";
import { factsOf } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { type Candidate, NOTHING_DECLARED } from "../../deployments/candidate.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { localState, localWorkspaces } from "../../stores/local/layout.ts";

/** Its paths start at its root module. */
export interface Guess {
  /** From the working folder. */
  readonly dir: string;
  /** Such as "prod". Undefined for a root module that is deployed once. */
  readonly environment: string | undefined;
  readonly workspace?: string | undefined;
  readonly backendFiles: readonly string[];
  readonly variableFiles: readonly string[];
  /** It gives `tofu` the files above, and runs in its own `dir`. */
  readonly command?: { readonly dir: string; readonly words: readonly string[] } | undefined;
  /** What the store did not confirm, and what to do about it. */
  readonly doubt?: string | undefined;
}

/** The workspaces in which a guess has a state, or why that is not known. */
export async function trial(
  { deployments, site }: Inventory,
  { dir, backendFiles, variableFiles }: Guess,
  call: Call,
): Promise<{ readonly workspaces: readonly string[]; readonly doubt?: string }> {
  const folder = resolve(site.folder, dir);
  const named = (files: readonly string[]) => files.map((file) => givenPath(folder, file, "a file"));
  const inputs = { backendFlags: named(backendFiles), variableFlags: named(variableFiles) };
  const plain = await (deployments.at(folder)[0] as Candidate).open();
  const { backend } = plain.with({ declared: { ...NOTHING_DECLARED, source: "manifest", ...inputs } });
  const workspaces: string[] = [];
  try {
    if ((await backend.type()) === "local") {
      const layout = await backend.layout();
      return { workspaces: localWorkspaces(layout).filter((name) => factsOf(localState(layout, name))?.size) };
    }
    const store = await backend.store();
    if (site.localOnly) return { workspaces, doubt: "its backend was not asked" };
    for await (const { workspace = "default" } of store.list(call)) workspaces.push(workspace);
    return { workspaces: [...new Set(workspaces)] };
  } catch (error) {
    if (!(error instanceof TofucryptError)) throw error;
    const advice = error.code === "service" ? "" : ". If Make or a script gives tofu the rest, name that in `command`";
    return { workspaces: [], doubt: error.message + advice };
  }
}
