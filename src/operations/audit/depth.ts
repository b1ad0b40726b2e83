import { memo } from "../../core/memo.ts";
import { isUnencrypted } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";

// How far an audit goes beyond the files in use.

/** Each is on unless it is false, or the audit uses no keys. Where it is true, every envelope there is decrypted too. */
export interface Depth {
  /** The earlier versions that remote backends keep. True also lifts the limit on their number. */
  readonly history?: boolean | undefined;
  /** Every commit. By default that is for the folders among the locations; true searches their whole repositories. */
  readonly gitHistory?: boolean | undefined;
  /** The other states in the buckets, containers and other places that the deployments use. */
  readonly unclaimed?: boolean | undefined;
  /** Classify without any key, and run no configured program. */
  readonly noKeys?: boolean | undefined;
}

export function examines(depth: Depth, part: "history" | "gitHistory" | "unclaimed"): boolean {
  return depth[part] ?? !depth.noKeys;
}

const known = new WeakMap<Deployment, Promise<boolean>>();

/** Whether the run knows a key that this deployment has left. Without one, decrypting an old copy could show nothing. */
export function hasOldKey(deployment: Deployment): Promise<boolean> {
  return memo(known, deployment, async () => {
    if (deployment.inputs.fromPassphrases?.length || deployment.oldInputs().some(({ failure }) => !failure))
      return true;
    try {
      const { settings, setup } = await deployment.keys();
      const [, ...fallbacks] = (await settings.target("state"))?.methods ?? [];
      const groups = settings.providers.filter(({ type }) => type === "external");
      const retired = await Promise.all(
        groups.map(async (block) => (await setup.provider(block)).instance.retiredMembers?.()),
      );
      return !fallbacks.every(isUnencrypted) || retired.some((names) => names?.length);
    } catch {
      // That is reported for its states in use.
      return false;
    }
  });
}

export async function withOldKeys(deployments: readonly Deployment[]): Promise<Deployment[]> {
  const has = await Promise.all(deployments.map(hasOldKey));
  return deployments.filter((_, i) => has[i]);
}
