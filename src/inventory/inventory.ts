import { once } from "../core/memo.ts";
import type { Deployment } from "../deployments/deployment.ts";
import type { Deployments } from "../deployments/deployments.ts";
import type { Site } from "../deployments/inputs.ts";
import { surveyCheckout } from "./checkout.ts";
import { Ownership } from "./ownership.ts";
import { remoteClaimants } from "./rivals.ts";

/** What turns locations into references. A reference then stands alone: reading and writing need none of this. */
export interface Inventory {
  readonly site: Site;
  readonly deployments: Deployments;
  readonly ownership: Ownership;
  /** Surveys the working folder's checkout, unless one of the folders that were `walked` holds it. */
  surveyCheckout(walked?: readonly string[]): Promise<void>;
  /** The outline of every deployment in that checkout and in the locations. */
  everyDeployment(): Promise<readonly Deployment[]>;
  /** Those of them whose remote backend names this state. */
  claimantsOf(label: string, workspace: string): Promise<Deployment[]>;
}

export function openInventory(site: Site, deployments: Deployments): Inventory {
  const ownership = new Ownership(deployments);
  let surveyed: Promise<void> | undefined;
  const everyDeployment = once(async () => {
    await inventory.surveyCheckout();
    const all: Deployment[] = [];
    for (const folder of [...ownership.folders])
      if (await ownership.isRoot(folder)) all.push(...ownership.deploymentsIn(folder));
    return all;
  });
  const inventory: Inventory = {
    site,
    deployments,
    ownership,
    everyDeployment,
    claimantsOf: remoteClaimants(everyDeployment),
    surveyCheckout(walked = []) {
      surveyed ??= surveyCheckout(inventory, walked);
      return surveyed;
    },
  };
  return inventory;
}
