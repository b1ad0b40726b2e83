import { StaleBackend } from "../../config/saved-backend.ts";
import { memo } from "../../core/memo.ts";
import type { Layout } from "../../deployments/backend.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { layoutIn } from "../../stores/local/layout.ts";
import { filesOf, type LayoutFile } from "./neighbours.ts";

/** The files on this machine that one deployment's backend names. */
export interface LocalFiles {
  readonly layout?: Layout;
  /** Its states, with their backups and archive copies. */
  readonly named: readonly LayoutFile[];
  /** Why its paths could not be worked out. */
  readonly error?: unknown;
  /** For a backend that has changed since `init`: the files that it named before, or names now. */
  readonly disputed?: readonly LayoutFile[];
}

const known = new WeakMap<Deployment, Promise<LocalFiles>>();

export function localFilesOf(deployment: Deployment): Promise<LocalFiles> {
  return memo(known, deployment, async () => {
    const { folder, backend, inputs } = deployment;
    const { declared } = inputs;
    // Without its wrapper, its files say nothing of its backend.
    if (declared?.wrapper && declared.failure) return { named: [], error: declared.failure };
    try {
      const layout = await backend.layout();
      // What lies at the default place of a remote backend is left over, from any of its folder's deployments.
      const isLeftOver = declared && (await backend.type()) !== "local";
      return { layout, named: isLeftOver ? [] : filesOf(layout, declared?.workspace) };
    } catch (error) {
      const candidates = error instanceof StaleBackend ? error.candidates : [];
      const disputed = candidates.flatMap((values) => filesOf(layoutIn(folder.path, values)));
      return { named: [], error: declared?.failure ?? error, disputed };
    }
  });
}
