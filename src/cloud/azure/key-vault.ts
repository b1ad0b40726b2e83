import type { CryptographyClient, CryptographyOptions, KeyProperties } from "@azure/keyvault-keys";
import { TofucryptError } from "../../core/errors.ts";
import { readFields } from "../../core/json.ts";
import { memo } from "../../core/memo.ts";
import { importOptional } from "../../core/optional.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { redact } from "../../core/redact.ts";
import { routeTo } from "../breaker.ts";
import { callService, retrying } from "../calls.ts";
import { CredentialsRejected } from "../faults.ts";
import type { SignInSettings } from "./arguments.ts";
import { exchange, membersOf, pipelineOptions } from "./pipeline.ts";
import { azureCredential } from "./sign-in.ts";

const SERVICE = "Azure Key Vault";

export interface VaultReply<T> {
  readonly status: number;
  /** Undefined when the vault refused. */
  readonly result: T | undefined;
  /** The version of the key that did the work. The SDK's result leaves it out. */
  readonly version: string | undefined;
  /** The vault's codes and its own words on failure, fit to show. */
  readonly codes: string;
  readonly said: string;
}

interface Entry {
  readonly client: CryptographyClient;
  /** Settles with the client's first operation. */
  first?: Promise<void>;
}

type Operation<T> = (client: CryptographyClient, options: CryptographyOptions) => Promise<T>;

export interface VaultKey {
  /** Runs one operation on a version of the key, the current one for "". Refusals are the caller's to word. */
  withKey<T>(version: string, call: Call, operation: Operation<T>): Promise<VaultReply<T>>;
  /** The IDs of its versions, oldest first. The vault is asked once in a run. */
  versions(call: Call): Promise<VaultReply<string[]>>;
}

export function vaultKey(context: PluginContext, settings: SignInSettings, vault: URL, name: string): VaultKey {
  const credential = azureCredential(context, settings);
  const subject = JSON.stringify([vault, name, settings]);
  const clients = context.shared(`azure key ${subject}`, () => new Map<string, Entry>());

  async function run<T>(version: string, options: CryptographyOptions, operation: Operation<T>): Promise<T> {
    const { sdk, pipeline } = await load(context);
    // Given an ID, the SDK would fetch the key and encrypt locally. Given a key without material, it asks the vault.
    const key = { id: `${vault.origin}/keys/${name}/${version}`, name, properties: { name, vaultUrl: vault.origin } };
    const entry = memo(
      clients,
      version,
      (): Entry => ({ client: new sdk.CryptographyClient(key, credential, pipeline) }),
    );
    // A client's first request goes alone: the SDK holds back its body for the challenge, and loses it if overtaken.
    if (entry.first) await entry.first;
    const running = operation(entry.client, options);
    entry.first ??= running.catch(() => {}).then(() => {});
    return running;
  }

  async function list(options: CryptographyOptions): Promise<string[]> {
    const { sdk, pipeline } = await load(context);
    const all: KeyProperties[] = [];
    const client = new sdk.KeyClient(vault.origin, credential, pipeline);
    for await (const properties of client.listPropertiesOfKeyVersions(name, options)) all.push(properties);
    return all.sort((a, b) => Number(a.createdOn) - Number(b.createdOn)).map(({ version = "" }) => version);
  }

  /** Each client of the SDK keeps a copy of its token, so the clients go too. */
  function renew(began: number): void {
    credential.forget(began);
    clients.clear();
  }

  const route = routeTo(name, vault, settings);
  const policy = { ...retrying(context, SERVICE, { server: vault.host }), route, renew };
  const ask = <T>(call: Call, request: (options: CryptographyOptions) => Promise<T>): Promise<VaultReply<T>> =>
    callService(policy, call, async (abortSignal) => {
      let response: { status: number; bodyAsText?: string | null } | undefined;
      const onResponse: CryptographyOptions["onResponse"] = (received) => {
        response = received;
      };
      const result = await request({ abortSignal, onResponse }).catch((error: unknown) => {
        if (error instanceof TofucryptError) throw error;
        return undefined;
      });
      if (!response) {
        throw new TofucryptError("service", `${vault.host} does not answer as a key vault of that name would`, {
          hint: "check vault_uri; a token is sent only to hosts in the domain that it was issued for",
        });
      }
      if (response.status === 401) {
        throw new CredentialsRejected(
          `the token was not accepted by ${vault.host}`,
          "sign in to the vault's own tenant; check tenant_id",
        );
      }
      const { kid, error } = membersOf(response.bodyAsText ?? "");
      const fault = readFields(error, { code: "string", message: "string", innererror: "object" }) ?? {};
      return {
        status: response.status,
        result,
        version: /\/keys\/[^/]+\/([^/]+)$/.exec(String(kid))?.[1],
        codes: `${fault.code} ${fault.innererror?.code}`,
        said: redact(fault.message ?? "", context.env)
          .replace(/\s+/g, " ")
          .slice(0, 200),
      };
    });

  return {
    withKey: (version, call, operation) => ask(call, (options) => run(version, options, operation)),
    versions: (call) => context.shared(`azure key versions ${subject}`, () => ask(call, list)),
  };
}

async function load(context: PluginContext): Promise<{
  sdk: typeof import("@azure/keyvault-keys");
  pipeline: Awaited<ReturnType<typeof pipelineOptions>>;
}> {
  const sdk = await importOptional("@azure/keyvault-keys", () => import("@azure/keyvault-keys"));
  return { sdk, pipeline: await pipelineOptions(SERVICE, (request) => exchange(context, request)) };
}
