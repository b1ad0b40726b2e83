import { TofucryptError } from "../../core/errors.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { archiveOf } from "../../stores/archive.ts";

const ANY_WORKSPACE = "tofucrypt-any-workspace";

/** Where a deployment keeps its remote states, as far as that is known without asking the backend. */
export interface Address {
  /** The label of its state in the default workspace, or in the only one that it has. */
  readonly label: string;
  /** What the labels of its other workspaces begin and end with. */
  readonly others?: readonly [string, string] | undefined;
}

/** Undefined for a local backend, and for one that cannot be worked out. */
export async function addressOf({ backend, inputs: { declared }, site }: Deployment): Promise<Address | undefined> {
  try {
    if (declared?.failure || site.localOnly || (await backend.type()) === "local") return undefined;
    const store = await backend.store();
    const labelIn = (workspace: string): string => store.label(store.stateOf(workspace));
    if (declared?.workspace) return { label: labelIn(declared.workspace) };
    const label = labelIn("default");
    try {
      const [start = "", ...rest] = labelIn(ANY_WORKSPACE).split(ANY_WORKSPACE);
      return rest.length > 0 ? { label, others: [start, rest.at(-1) as string] } : undefined;
    } catch (error) {
      // This backend has no other workspaces.
      if (error instanceof TofucryptError) return { label };
      throw error;
    }
  } catch (error) {
    if (error instanceof TofucryptError) return undefined;
    throw error;
  }
}

/** Tells whether the backend at an address may name any of these files, as a state or an archive copy of one. */
export function mayNameAny(labels: Iterable<string>): (address: Address) => boolean {
  const states = new Set(Array.from(labels, (label) => archiveOf(label) ?? label));
  const all = [...states];
  return ({ label, others }) => states.has(label) || (others !== undefined && all.some((each) => fits(each, others)));
}

/** A workspace's name has no slash, so a state in a deeper folder is not one of the backend's. */
function fits(label: string, [start, end]: readonly [string, string]): boolean {
  return (
    label.startsWith(start) &&
    label.endsWith(end) &&
    !label.slice(start.length, label.length - end.length).includes("/")
  );
}
