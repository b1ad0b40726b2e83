import { relative } from "node:path";
import type { Concern } from "../../core/findings.ts";
import { commandLine } from "../../core/printable.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { listed } from "../../deployments/deployments.ts";
import { stateBehind } from "../../inventory/owning/neighbours.ts";
import { rivalFor, twoClaim } from "../../inventory/owning/rivals.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import type { RunView } from "../goal.ts";
import type { Key } from "../key.ts";
import type { Task } from "../worklist.ts";

/** Signs that the file belongs to another environment or root module than the one whose key it would get. */
export async function ownerDoubts({ ref }: Task, { kind }: Key, run: RunView): Promise<Concern[]> {
  const { doubt, deployment: claimed } = ref.claim;
  const rival = await rivalFor(ref, run.owners);
  if (rival) {
    const { message, hint } = twoClaim(claimed, rival);
    return [ambiguous(message, hint)];
  }
  if (claimed.inputs.declared?.doubt) return [claimed.inputs.declared.doubt];
  if (doubt?.kind === "rivals") {
    const message = `its folder has deployments with different keys, and nothing shows whose it is: ${listed(doubt.deployments)}`;
    return [ambiguous(message, "name the file, and give its deployment with --deployment")];
  }
  if (!doubt || doubt.kind === "shared" || kind !== "state") return [];
  const whose = doubt.deployment === claimed ? "the local backend" : `the local backend of ${doubt.deployment.name}`;
  if (doubt.kind === "unknown-backend")
    return [ambiguous(`${whose} cannot be evaluated, so this may be one of its states`, "fix that backend first")];
  const evidence =
    doubt.kind === "unrelated"
      ? `${whose} does not use this file, and the file is not a copy of one of its states`
      : `the path of ${whose} comes from ${doubt.input} and names ${claimed.site.files.label(doubt.state)}`;
  return [ambiguous(`${evidence}, so this state may belong to another environment`, asOwnState(ref, doubt.deployment))];
}

function asOwnState(ref: StateRef, { folder }: Deployment): string {
  const path = `path=${relative(folder.path, stateBehind(pathOf(ref) as string))}`;
  return `declare each environment in a manifest (\`tofucrypt init --fleet\`), or name this file alone, with its own variables and ${commandLine("--backend-config", path)}`;
}

export function ambiguous(message: string, hint: string | undefined): Concern {
  return { code: "key-ambiguous", message, hint };
}
