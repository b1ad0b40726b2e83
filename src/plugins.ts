import type { KeyProviderType, MethodType, Plugins } from "./core/plugins.ts";
import type { BackendEntry, Backends } from "./core/store.ts";
import { portablePlugins } from "./portable-plugins.ts";

/** The built-in plug-ins. Each is loaded on first use, so a run pays only for the SDKs that it needs. */
export const builtinPlugins: Plugins = {
  keyProviders: new Map<string, () => Promise<KeyProviderType>>([
    ...portablePlugins.keyProviders,
    [
      "external",
      async () =>
        (await import("./groups/provider.ts")).withKeyGroups(
          (await import("../key-providers/external.ts")).external,
          builtinPlugins,
        ),
    ],
    ["aws_kms", async () => (await import("../key-providers/aws-kms.ts")).awsKms],
    ["gcp_kms", async () => (await import("../key-providers/gcp-kms.ts")).gcpKms],
    ["azure_vault", async () => (await import("../key-providers/azure-vault.ts")).azureVault],
    ["openbao", async () => (await import("../key-providers/openbao.ts")).openbao],
  ]),
  methods: new Map<string, () => Promise<MethodType>>([
    ...portablePlugins.methods,
    ["external", async () => (await import("../methods/external.ts")).external],
  ]),
};

export const builtinBackends: Backends = new Map<string, BackendEntry>([
  ["s3", { schemes: ["s3"], load: async () => (await import("./stores/s3/backend.ts")).s3 }],
  ["gcs", { schemes: ["gs"], load: async () => (await import("./stores/gcs/backend.ts")).gcs }],
  ["azurerm", { schemes: ["az"], load: async () => (await import("./stores/azurerm/backend.ts")).azurerm }],
  ["http", { schemes: ["https", "http"], load: async () => (await import("./stores/http/backend.ts")).http }],
  ["remote", { schemes: ["tfe"], load: async () => (await import("./stores/tfe/backend.ts")).remote }],
  ["cloud", { schemes: [], load: async () => (await import("./stores/tfe/backend.ts")).cloud }],
  ["pg", { schemes: ["postgres", "postgresql"], load: async () => (await import("./stores/pg/backend.ts")).pg }],
  ["kubernetes", { schemes: [], load: async () => (await import("./stores/kubernetes/backend.ts")).kubernetes() }],
  ["consul", { schemes: ["consul"], load: async () => (await import("./stores/consul/backend.ts")).consul }],
]);
