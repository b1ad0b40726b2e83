import type { TokenCredential } from "@azure/identity";
import { cliSubscription } from "../../cloud/azure/cli.ts";
import { type Cloud, cloudFinder } from "../../cloud/azure/clouds.ts";
import { exchange, membersOf } from "../../cloud/azure/pipeline.ts";
import { azureCredential } from "../../cloud/azure/sign-in.ts";
import { routeTo } from "../../cloud/breaker.ts";
import { callService } from "../../cloud/calls.ts";
import { type SharedSignIn, sharedSignIn } from "../../cloud/shared-sign-in.ts";
import { configError, TofucryptError } from "../../core/errors.ts";
import { readFields } from "../../core/json.ts";
import type { PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import type { Settings } from "./settings.ts";

const MANAGER = "Azure Resource Manager";

export interface Access {
  /** The account's address. */
  readonly origin: string;
  /** One of these three is set. */
  readonly key?: string;
  readonly sasToken?: string;
  readonly tokens?: TokenCredential;
}

export function routeOf({ container, account, accessKey, sasToken, useEntra, resourceGroup, signIn }: Settings): Route {
  return routeTo(container, account, accessKey, sasToken, useEntra, resourceGroup, signIn);
}

/** Checks the settings at once. The result finds the credentials in OpenTofu's order, on first use. */
export function accessFinder(settings: Settings, context: PluginContext): SharedSignIn<Access> {
  const { account, accessKey, sasToken, useEntra, signIn, timeoutMs } = settings;
  const findCloud = cloudFinder(signIn);

  async function find(signal: AbortSignal): Promise<Access> {
    const cloud = await findCloud((request) => exchange(context, { ...request, signal }));
    if (!/^[\w.-]+(:\d+)?$/.test(cloud.storageSuffix ?? "")) throw notNamed("storage suffix");
    const origin = `https://${account}.blob.${cloud.storageSuffix}`;
    if (accessKey) return { origin, key: accessKey };
    if (sasToken) return { origin, sasToken };
    if (useEntra) return { origin, tokens: azureCredential(context, signIn) };
    return { origin, key: await fetchKey(settings, context, cloud, signal) };
  }

  return context.shared(`azurerm access ${routeOf(settings).caller}`, () =>
    sharedSignIn(timeoutMs, () => callService({ service: "signing in to Azure", timeoutMs }, {}, find)),
  );
}

async function fetchKey(
  { account, resourceGroup, signIn }: Settings,
  context: PluginContext,
  { manager }: Cloud,
  signal: AbortSignal,
): Promise<string> {
  const lacking = (argument: string): TofucryptError =>
    configError(
      `${argument} is needed to fetch the key of ${account}`,
      "set it, or use use_azuread_auth, ARM_ACCESS_KEY or ARM_SAS_TOKEN",
    );
  if (!resourceGroup) throw lacking("resource_group_name");
  if (!manager) throw notNamed(MANAGER);
  const subscription = signIn.subscription_id || (signIn.use_cli && (await cliSubscription(context, signal)));
  if (!subscription) throw lacking("subscription_id or ARM_SUBSCRIPTION_ID");

  const token = await azureCredential(context, signIn).getToken(`${manager.resource}/.default`);
  const group = `/subscriptions/${encodeURIComponent(subscription)}/resourceGroups/${encodeURIComponent(resourceGroup)}`;
  const path = `${group}/providers/Microsoft.Storage/storageAccounts/${account}/listKeys?api-version=2023-01-01`;
  const { status, body } = await exchange(context, {
    service: MANAGER,
    method: "POST",
    url: new URL(manager.address.replace(/\/+$/, "") + path),
    headers: { authorization: `Bearer ${token?.token}` },
    body: new Uint8Array(),
    signal,
  });
  const { keys } = membersOf(body);
  const key = status === 200 && Array.isArray(keys) && readFields(keys[0], { value: "string" })?.value;
  if (key) return key;
  const problem = status === 404 ? "it was not found" : [401, 403].includes(status) ? "access denied" : "no key came";
  throw new TofucryptError("service", `${MANAGER} did not give the key of ${account}: ${problem} (HTTP ${status})`, {
    hint: "check resource_group_name and the subscription; it needs Microsoft.Storage/storageAccounts/listKeys/action, or else use_azuread_auth",
  });
}

function notNamed(what: string): TofucryptError {
  return new TofucryptError("service", `the metadata host names no ${what}`, {
    hint: "check metadata_host and ARM_METADATA_HOST",
  });
}
