import { configError, type TofucryptError, usageError } from "../../core/errors.ts";
import type { PluginContext } from "../../core/plugins.ts";
import type { BackendType } from "../../core/store.ts";
import { Api } from "./api.ts";
import { hostOf } from "./cli-config.ts";
import { labelOf, workspaceStore } from "./store.ts";

// The two ways to keep states in HCP Terraform, Terraform Enterprise or another server with their API. Both are only read.

const TEXT = { type: "string", nullable: true } as const;
const COMMON = { hostname: TEXT, organization: TEXT, token: TEXT } as const;
const REMOTE = { ...COMMON, workspaces: { type: { name: TEXT, prefix: TEXT }, block: true } } as const;
const CLOUD = {
  ...COMMON,
  workspaces: { type: { name: TEXT, project: TEXT, tags: { type: "strings" } }, block: true },
} as const;

export const remote: BackendType<typeof REMOTE> = {
  arguments: REMOTE,

  create({ hostname, organization, token, workspaces: { name, prefix } = {} }, context) {
    if (!name === !prefix) throw configError("workspaces needs either name or prefix", "set one of them");
    const reach = { name, prefix, workspaceOf: (full: string) => (prefix ? full.slice(prefix.length) : "default") };
    return {
      ...workspaceStore(
        apiAt(hostname, token, context),
        required(organization),
        reach,
        "every output, sensitive ones too,",
      ),
      stateOf(workspace) {
        if (name && workspace === "default") return name;
        if (prefix && workspace !== "default") return workspace.startsWith(prefix) ? workspace : prefix + workspace;
        throw noWorkspace(workspace, name ? "leave --workspace out" : CHOOSE);
      },
    };
  },

  parseUrl(url) {
    const [, hostname = "", organization = "", name] = /^tfe:\/\/([^/]+)\/([\w-]+)\/([\w@-]+)?$/i.exec(url) ?? [];
    const host = hostOf(hostname);
    if (!host) {
      throw usageError(
        "this tfe:// URL names no workspace and no organization",
        "write tfe://HOST/ORGANIZATION/WORKSPACE, or end it after ORGANIZATION/ for every workspace",
      );
    }
    const reach = { name, workspaceOf: (full: string) => full };
    return {
      label: labelOf(host, organization, name ?? ""),
      name,
      open: ({ token }, context) =>
        workspaceStore(
          apiAt(host, token, context),
          organization,
          reach,
          "every output, and under a cloud block the whole state,",
        ),
    };
  },
};

export const cloud: BackendType<typeof CLOUD> = {
  arguments: CLOUD,

  create({ hostname, organization, token, workspaces = {} }, context) {
    const { TF_CLOUD_HOSTNAME, TF_CLOUD_ORGANIZATION, TF_CLOUD_PROJECT, TF_WORKSPACE } = context.env;
    const tags = workspaces.tags?.length ? workspaces.tags : undefined;
    const name = workspaces.name || (tags ? undefined : TF_WORKSPACE);
    if (!name === !tags) throw configError("workspaces needs either name or tags", "set one of them, or TF_WORKSPACE");
    const reach = { name, tags, project: workspaces.project || TF_CLOUD_PROJECT, workspaceOf: (full: string) => full };
    const api = apiAt(hostname || TF_CLOUD_HOSTNAME, token, context);
    return {
      ...workspaceStore(api, required(organization || TF_CLOUD_ORGANIZATION), reach, "the whole state"),
      stateOf(workspace) {
        // "default" is what a folder has selected until `init` has run.
        if (name && [name, "default"].includes(workspace)) return name;
        if (tags && workspace !== "default") return workspace;
        throw noWorkspace(workspace, name ? `the block names only ${name}` : CHOOSE);
      },
    };
  },
};

const CHOOSE = "choose one with --workspace; `tofucrypt list` shows them";

function noWorkspace(workspace: string, hint: string): TofucryptError {
  return configError(`this backend has no workspace ${workspace}`, hint);
}

function apiAt(hostname: string | undefined, token: string | undefined, context: PluginContext): Api {
  const host = hostOf(hostname ?? "");
  if (host) return new Api(host, token, context);
  throw configError(
    hostname ? "hostname is not a host's name" : "it lacks hostname, for which OpenTofu has no default",
    'for HCP Terraform, set hostname = "app.terraform.io", or pass --backend-config hostname=app.terraform.io',
  );
}

function required(organization: string | undefined): string {
  if (organization) return organization;
  throw configError("it lacks organization", "set it in the block, or pass --backend-config organization=NAME");
}
