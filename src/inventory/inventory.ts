import type { Folders } from "../deployments/folders.ts";
import type { Site } from "../deployments/inputs.ts";
import type { Ownership } from "./ownership.ts";

/** What turns locations into references. A reference then stands alone: reading and writing need none of this. */
export interface Inventory {
  readonly site: Site;
  readonly deployments: Folders;
  readonly ownership: Ownership;
}
