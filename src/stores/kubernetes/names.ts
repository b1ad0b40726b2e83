import { configError } from "../../core/errors.ts";
import type { Settings } from "./settings.ts";

const WORD = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const NAMESPACE = new RegExp(`^(?=.{1,63}$)${WORD}$`);
const OBJECT_NAME = new RegExp(`^(?=.{1,253}$)${WORD}(\\.${WORD})*$`);

export type Labels = Readonly<Record<string, string>>;

/** What one backend calls its objects in the cluster. */
export class Names {
  readonly namespace: string;
  readonly #suffix: string;
  readonly #labels: Labels | undefined;

  constructor({
    namespace = "default",
    secret_suffix,
    labels,
  }: Pick<Settings, "namespace" | "secret_suffix" | "labels">) {
    this.namespace = namespace;
    this.#suffix = secret_suffix;
    this.#labels = labels;
    if (!NAMESPACE.test(namespace)) {
      throw configError(
        "the namespace is not a valid Kubernetes name",
        "use up to 63 small letters, digits and hyphens in namespace or KUBE_NAMESPACE",
      );
    }
    this.secret("default");
  }

  /** Those of another backend in the same namespace. */
  withSuffix(secret_suffix: string): Names {
    return new Names({ namespace: this.namespace, secret_suffix });
  }

  /** The Secret's name, valid or not. */
  shown(workspace: string): string {
    return nameOf(workspace, this.#suffix);
  }

  secret(workspace: string): string {
    if (OBJECT_NAME.test(this.shown(workspace))) return this.shown(workspace);
    throw configError(
      `${workspace === "default" ? "secret_suffix" : "the workspace's name"} cannot be part of a Secret's name`,
      "use only small letters, digits, hyphens and dots",
    );
  }

  lease(workspace: string): string {
    return `lock-${this.secret(workspace)}`;
  }

  /** For a new Secret or Lease. */
  labels(workspace: string): Labels {
    return {
      tfstate: "true",
      tfstateSecretSuffix: this.#suffix,
      tfstateWorkspace: workspace,
      "app.kubernetes.io/managed-by": "terraform",
      ...this.#labels,
    };
  }

  /** The workspace whose state this Secret is. Hyphens make a name ambiguous, so the labels must agree with it. */
  workspaceOf(name: string, labels: Labels): string | undefined {
    if (name === this.shown("default")) return "default";
    const { tfstateWorkspace: workspace, tfstateSecretSuffix: suffix } = labels;
    return workspace && suffix === this.#suffix && name === this.shown(workspace) ? workspace : undefined;
  }

  /** Whether a Secret has this backend's kind of name or labels, and is not plainly another backend's. */
  resembles(name: string, { tfstateWorkspace: workspace = "", tfstateSecretSuffix: suffix = "" }: Labels): boolean {
    if (suffix === this.#suffix) return true;
    return name.startsWith("tfstate-") && name.endsWith(`-${this.#suffix}`) && name !== nameOf(workspace, suffix);
  }
}

function nameOf(workspace: string, suffix: string): string {
  return `tfstate-${workspace}-${suffix}`;
}
