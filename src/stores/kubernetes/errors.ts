import { CredentialsRejected, SharedFault, serviceError } from "../../cloud/faults.ts";
import { AccessDenied, TofucryptError } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";

// The server's own message is never shown: an admission webhook may quote the Secret in it.

export type Verb = "get" | "list" | "create" | "update";
export type Resource = "secrets" | "leases" | "namespaces";

/** The object is not there, or no longer as it was read. This request changed nothing. */
export class Outdated extends TofucryptError {
  readonly isMissing: boolean;

  constructor(resource: Resource, isMissing: boolean) {
    super("service", `one of the ${resource} ${isMissing ? "does not exist" : "keeps changing"}`, {
      hint: "run the command again",
    });
    this.isMissing = isMissing;
  }
}

export interface Refused {
  readonly verb: Verb;
  readonly resource: Resource;
  readonly namespace: string;
  readonly isAnonymous: boolean;
}

/** Words a reply that is no success and not worth another try. `body` is its JSON. */
export function rejection(request: Refused, status: number, body: unknown): TofucryptError {
  const { verb, resource, namespace } = request;
  const details = isRecord(body) && body.kind === "Status" && isRecord(body.details) ? body.details : {};
  const action = `${verb} on ${resource === "leases" ? "leases.coordination.k8s.io" : resource}`;
  if (status === 404 && details.kind === "namespaces")
    return serviceError(`the namespace ${namespace} does not exist`, "check namespace, KUBE_NAMESPACE and the cluster");
  if ((status === 404 || status === 409) && details.kind === resource) return new Outdated(resource, status === 404);
  if ((status === 401 || status === 403) && request.isAnonymous) {
    return new SharedFault(
      "no credentials for Kubernetes",
      "give the kubeconfig's context a user, or set KUBE_TOKEN; a kubeconfig's credentials are sent only over https",
    );
  }
  if (status === 401) {
    return new CredentialsRejected(
      "Kubernetes rejected the credentials: they have expired, or are not this cluster's",
      "sign in again, or renew the token or the client certificate",
    );
  }
  if (status === 403) {
    return new AccessDenied(
      `Kubernetes denied ${action} in the namespace ${namespace}`,
      `grant the verb ${verb} in a Role, as docs/backends.md#kubernetes shows; if it is granted, check admission policies and quotas`,
    );
  }
  if (status === 404 || status < 400) return notKubernetes(status);
  return serviceError(
    `Kubernetes refused ${action} (HTTP ${status})`,
    status === 413
      ? "raise the request size limit of the proxy in front of the API server"
      : "check the cluster's admission policies, and that the labels, the workspace and secret_suffix are valid label values",
  );
}

export function notKubernetes(status: number): TofucryptError {
  return serviceError(
    `the server's answer (HTTP ${status}) is not that of a Kubernetes API`,
    "check host, KUBE_HOST and the kubeconfig's server",
  );
}
