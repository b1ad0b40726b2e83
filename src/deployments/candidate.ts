import { TofucryptError } from "../core/errors.ts";
import type { Environment } from "../core/plugins.ts";
import type { Runtime } from "../core/runtime.ts";
import { Deployment } from "./deployment.ts";
import type { Declared, Inputs, Site } from "./inputs.ts";
import type { RootFolder } from "./root-folder.ts";

/** A deployment that is known by name. Its inputs are evaluated only if it is opened. */
export interface Candidate extends Pick<Declared, "workspace" | "workspaces"> {
  readonly name: string;
  readonly folder: RootFolder;
  /** For one with a `command`: where that runs. Its root module may turn out to be in another folder. */
  readonly runsIn?: string | undefined;
  /** It never throws: a deployment whose inputs fail carries that failure, and fails alone. */
  open(): Promise<Deployment>;
  /** As much as can be known without running a program: enough to tell which files are not another's. */
  outline(): Promise<Deployment>;
}

/** What a source of deployments builds on: the run's site, and the inputs of its command line. */
export interface Base {
  readonly site: Site;
  readonly inputs: Inputs;
  readonly runtime: Runtime;
  folderAt(path: string): RootFolder;
}

/** What the manifest or a unit's place says of a deployment. */
export interface Wanted {
  readonly name: string;
  readonly folder: RootFolder;
  readonly env: Environment;
  readonly declared: Declared;
}

export const NOTHING_DECLARED = { selector: [], variableFlags: [], backendFlags: [], envOrigins: {} } as const;

export function deploymentOf({ site, inputs, runtime }: Base, { name, folder, env, declared }: Wanted): Deployment {
  return new Deployment({ name, folder, site, inputs: { ...inputs, env, declared }, runtime: runtime.withEnv(env) });
}

/** A deployment whose wrapper fails carries that failure, and fails alone. */
export function orFailed(base: Base, wanted: Wanted, observing: Promise<Deployment>): Promise<Deployment> {
  return observing.catch((failure: unknown) => {
    if (!(failure instanceof TofucryptError)) throw failure;
    return deploymentOf(base, { ...wanted, declared: { ...wanted.declared, failure } });
  });
}
