import type { Agent } from "node:http";
import { configError } from "../../core/errors.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { agentFor } from "../agent.ts";
import { readSettingFile } from "../credential-file.ts";
import { certificatesIn } from "../trust.ts";
import { type Profiles, readProfiles } from "./profiles.ts";
import { type AwsSettings, endpointUrl, flag } from "./settings.ts";

/** The settings, with what their files hold. */
export interface Connection {
  readonly context: PluginContext;
  readonly settings: AwsSettings;
  readonly profiles: Profiles;
  readonly requestHandler: ClientConfig["requestHandler"];
}

/** Fits the constructor of any AWS client. It is explicit throughout, or the SDK would look in `process.env`. */
export interface ClientConfig {
  readonly region: string;
  readonly endpoint: string | undefined;
  readonly ignoreConfiguredEndpointUrls: true;
  readonly useFipsEndpoint: boolean;
  readonly useDualstackEndpoint: boolean;
  readonly defaultsMode: "standard";
  readonly maxAttempts: 1;
  readonly retryMode: string;
  readonly requestHandler: { readonly httpAgent: Agent; readonly httpsAgent: Agent };
}

export async function openConnection(context: PluginContext, settings: AwsSettings): Promise<Connection> {
  // The SDK would print a warning on Node 20. Its only other switch is in `process.env`, which is not ours to change.
  // This one is not public, so connection.test.ts fails if it moves.
  (await import("@aws-sdk/core/client")).state.warningEmitted = true;
  const profiles = await readProfiles(settings, context);
  const bundle = settings.caBundle ?? profiles.current.ca_bundle;
  const setting = "custom_ca_bundle or AWS_CA_BUNDLE";
  const ca = bundle ? certificatesIn(await readSettingFile(context, setting, bundle)) : undefined;
  if (ca?.length === 0) throw configError(`the file of ${setting} holds no PEM certificate`, "check the file");
  const httpAgent = agentFor(context, { ...settings.network, ca, protocol: "http:" });
  const httpsAgent = agentFor(context, { ...settings.network, ca, protocol: "https:" });
  return { context, settings, profiles, requestHandler: { httpAgent, httpsAgent } };
}

/** `id` is the service as AWS_ENDPOINT_URL_* spells it. `given` is an endpoint from the block. */
export function clientConfig(connection: Connection, id: string, given?: string): ClientConfig {
  const { settings, profiles, requestHandler } = connection;
  const endpoint = given ?? configuredEndpoint(connection, id);
  return {
    region: settings.region,
    endpoint,
    ignoreConfiguredEndpointUrls: true,
    // These two only choose among AWS's own endpoints, and the SDK refuses them beside any other.
    useFipsEndpoint: !endpoint && (settings.fips ?? flag(profiles.current.use_fips_endpoint) ?? false),
    useDualstackEndpoint: !endpoint && (settings.dualStack ?? flag(profiles.current.use_dualstack_endpoint) ?? false),
    defaultsMode: "standard",
    // `callService` retries, within the time limit. The adaptive mode still paces requests after throttling.
    maxAttempts: 1,
    retryMode: settings.retryMode ?? profiles.current.retry_mode ?? "standard",
    requestHandler,
  };
}

function configuredEndpoint({ context: { env }, settings, profiles }: Connection, id: string): string | undefined {
  const { current, sections } = profiles;
  if (flag(env.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS || current.ignore_configured_endpoint_urls)) return undefined;
  const endpoint = endpointUrl(
    `AWS_ENDPOINT_URL_${id}, AWS_ENDPOINT_URL or the profile's endpoint_url`,
    env[`AWS_ENDPOINT_URL_${id}`] ||
      env.AWS_ENDPOINT_URL ||
      sections.get(`services ${current.services}`)?.[`${id.toLowerCase()}.endpoint_url`] ||
      current.endpoint_url,
  );
  if (endpoint && (settings.fips ?? flag(current.use_fips_endpoint))) throw conflict("use_fips_endpoint", id);
  if (endpoint && (settings.dualStack ?? flag(current.use_dualstack_endpoint))) {
    throw conflict("use_dualstack_endpoint", id);
  }
  return endpoint;
}

function conflict(setting: string, id: string): Error {
  return configError(`${setting} cannot be used with a custom endpoint for ${id}`, "unset one of the two");
}
