import { about, TofucryptError } from "../core/errors.ts";
import type { Call } from "../core/plugins.ts";
import { atMost } from "../core/turns.ts";
import { isUrl } from "../core/url.ts";
import type { Deployment } from "../deployments/deployment.ts";
import { type CheckReport, check } from "../engine/check.ts";
import { scopeOf } from "../inventory/finding/scope.ts";
import type { Inventory } from "../inventory/inventory.ts";
import { type ErrorReport, errorReport } from "./report.ts";

export interface CheckedDeployment extends CheckReport {
  readonly type: "deployment";
  readonly deployment: string;
  readonly valid: boolean;
  readonly error: ErrorReport | null;
}

/** Checks every deployment in these folders. One that is not valid fails alone. */
export async function checkDeployments(
  inventory: Inventory,
  folders: readonly string[],
  options: Call & { keys?: boolean },
): Promise<CheckedDeployment[]> {
  if (folders.some(isUrl))
    throw new TofucryptError("usage", "check takes folders, not URLs", { hint: "name a root module's folder" });
  const { deployments, available, failures } = await scopeOf(inventory, folders, options);
  const [failure] = failures;
  if (failure) throw about(failure.label, failure.error);
  const modules = deployments.filter(({ inputs, folder }) => inputs.declared || folder.mentions());
  inventory.deployments.checkPatterns(available);
  if (modules.length === 0)
    throw new TofucryptError("io", "no root module was found", {
      hint: "name a folder that has one, or has one below it",
    });

  async function checkOne(deployment: Deployment): Promise<CheckedDeployment> {
    const named = { type: "deployment", deployment: deployment.name } as const;
    try {
      return { ...named, valid: true, ...(await check(await deployment.keys(), options)), error: null };
    } catch (error) {
      options.signal?.throwIfAborted();
      return { ...named, valid: false, targets: [], warnings: [], roundTrips: [], error: errorReport(error) };
    }
  }
  const inTurn = atMost(4);
  const all = await Promise.all(modules.map((deployment) => inTurn(() => checkOne(deployment))));
  return all.sort((a, b) => (a.deployment < b.deployment ? -1 : 1));
}
