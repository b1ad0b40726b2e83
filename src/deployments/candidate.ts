import type { Runtime } from "../core/runtime.ts";
import type { Deployment } from "./deployment.ts";
import type { Inputs, Site } from "./inputs.ts";
import type { RootFolder } from "./root-folder.ts";

/** A deployment that is known by name. Its inputs are evaluated only if it is opened. */
export interface Candidate {
  readonly name: string;
  readonly folder: RootFolder;
  /** The one workspace that it has, if it does not have them all. */
  readonly workspace?: string | undefined;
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
