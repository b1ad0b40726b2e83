import { memo } from "../core/memo.ts";
import { namesIn } from "../core/paths.ts";
import type { Runtime } from "../core/runtime.ts";
import { isStateName } from "../stores/local/names.ts";
import { Deployment } from "./deployment.ts";
import type { Inputs, Site } from "./inputs.ts";
import { rootFolder } from "./root-folder.ts";

/** The source of deployments in which each root module's folder is one, with the inputs of the command line. */
export class Folders {
  /** The working folder's. It counts even if that folder holds no configuration. */
  readonly working: Deployment;
  readonly #parts: Pick<Deployment, "site" | "inputs" | "runtime">;
  readonly #deployments = new Map<string, Deployment>();

  constructor(site: Site, inputs: Inputs, runtime: Runtime) {
    this.#parts = { site, inputs, runtime };
    this.working = this.at(site.folder);
  }

  at(path: string): Deployment {
    return memo(this.#deployments, path, () => {
      const name = this.#parts.site.files.label(path);
      return new Deployment({ ...this.#parts, name, folder: rootFolder({ path, name }) });
    });
  }

  /** `holdsState` is for a state that only its content gave away. */
  async isRoot(path: string, holdsState: boolean): Promise<boolean> {
    const { folder } = this.at(path);
    if (folder === this.working.folder) return true;
    const mentions = folder.mentions();
    if (!mentions) return false;
    const isSign = (name: string): boolean => [".terraform", "terraform.tfstate.d"].includes(name) || isStateName(name);
    if (holdsState || namesIn(path).some(isSign)) return true;
    if (!mentions.backend && !mentions.encryption) return false;
    // A configuration that cannot be read counts, so that its files fail instead of passing to the root above.
    const module = await folder.module().catch(() => undefined);
    return !module || module.backend !== undefined || module.encryption.length > 0;
  }
}
