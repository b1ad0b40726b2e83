import { importOptional } from "../../core/optional.ts";
import type { BackendType } from "../../core/store.ts";
import { findConnection } from "./connection.ts";
import { Names } from "./names.ts";
import { ARGUMENTS, readSettings } from "./settings.ts";
import { kubernetesStore } from "./store.ts";

/**
 * Kubernetes: one Secret for each workspace. A label holds the cluster's address, so `create` has to read the
 * kubeconfig, and the client is loaded before it.
 */
export async function kubernetes(
  serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount",
): Promise<BackendType<typeof ARGUMENTS>> {
  // The package's entry point would load the whole generated API.
  const reader = await importOptional(
    "@kubernetes/client-node",
    () => import("@kubernetes/client-node/dist/config_types.js"),
  );
  return {
    arguments: ARGUMENTS,
    create(values, context) {
      const settings = readSettings(values, context.env);
      const names = new Names(settings);
      return kubernetesStore(findConnection(settings, context, { reader, serviceAccount }), names, context);
    },
  };
}
