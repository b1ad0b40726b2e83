import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  type AuthClient,
  ExternalAccountAuthorizedUserClient,
  type ExternalAccountAuthorizedUserClientOptions,
  ExternalAccountClient,
  type ExternalAccountClientOptions,
  gaxios,
  Impersonated,
  JWT,
  OAuth2Client,
  UserRefreshClient,
} from "google-auth-library";
import { configError, TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { agentFor } from "../agent.ts";
import { readSettingFile, settingPath } from "../credential-file.ts";
import { attachedAccount } from "./metadata-server.ts";
import { GOOGLE_DOMAIN, type SignInSettings } from "./settings.ts";
import { subjectTokenSource } from "./subject-token.ts";

// Finds the credentials and hands them to google-auth-library. Its own search would read process.env, and run gcloud.

/** What an identity needs in order to impersonate another. */
const SOURCE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"];

type Json = Record<string, unknown>;

export async function authClient(
  context: PluginContext,
  settings: SignInSettings,
  scopes: readonly string[],
): Promise<AuthClient> {
  const { impersonate_service_account: targetPrincipal, impersonate_service_account_delegates: chain } = settings;
  if (!targetPrincipal) return ownIdentity(context, settings, [...scopes]);
  return new Impersonated({
    ...clientOptions(context),
    sourceClient: await ownIdentity(context, settings, SOURCE_SCOPES),
    targetPrincipal,
    targetScopes: [...scopes],
    delegates: chain?.map((account) => `projects/-/serviceAccounts/${account}`),
  });
}

/** In OpenTofu's order: the access token, the credentials, then the application defaults. */
async function ownIdentity(context: PluginContext, settings: SignInSettings, scopes: string[]): Promise<AuthClient> {
  const { access_token, credentials } = settings;
  if (access_token) return new OAuth2Client({ ...clientOptions(context), credentials: { access_token } });
  const json = credentials ? await pathOrContents(context, credentials) : await defaultFile(context);
  if (json) return fromJson(context, json, scopes);
  const refreshHandler = await attachedAccount(context, scopes);
  if (refreshHandler) return Object.assign(new OAuth2Client(clientOptions(context)), { refreshHandler });
  throw new TofucryptError("service", "no credentials for Google Cloud", {
    hint: "set GOOGLE_CREDENTIALS or GOOGLE_OAUTH_ACCESS_TOKEN, or run `gcloud auth application-default login`",
  });
}

async function pathOrContents(context: PluginContext, value: string): Promise<Json> {
  const setting = "credentials or GOOGLE_CREDENTIALS";
  if (existsSync(settingPath(context, value))) return readJson(context, setting, value);
  const json = decodeJson(value);
  if (isRecord(json)) return json;
  throw configError(`${setting} is neither a JSON object nor the path of a file`, "give a key file or its contents");
}

async function defaultFile(context: PluginContext): Promise<Json | undefined> {
  const { GOOGLE_APPLICATION_CREDENTIALS: named, APPDATA, HOME } = context.env;
  if (named) return readJson(context, "GOOGLE_APPLICATION_CREDENTIALS", named);
  const folder = process.platform === "win32" ? APPDATA : HOME && join(HOME, ".config");
  const path = folder && join(folder, "gcloud", "application_default_credentials.json");
  return path && existsSync(path) ? readJson(context, "gcloud's application defaults", path) : undefined;
}

async function readJson(context: PluginContext, setting: string, path: string): Promise<Json> {
  const json = decodeJson(await readSettingFile(context, setting, path));
  if (isRecord(json)) return json;
  throw configError(`the file of ${setting} is not a JSON object`, "name a credentials file in Google's JSON format");
}

function fromJson(context: PluginContext, json: Json, scopes: string[]): AuthClient {
  const options = clientOptions(context);
  if ((json.universe_domain || GOOGLE_DOMAIN) !== GOOGLE_DOMAIN) {
    throw configError("the universe_domain of the Google credentials is not supported", `only ${GOOGLE_DOMAIN} is`);
  }
  switch (json.type) {
    case "service_account": {
      const client = new JWT({ ...options, scopes });
      client.fromJSON(json);
      // As in OpenTofu, the account signs its own token, and asks Google for one only to impersonate or for Cloud Storage.
      client.useJWTAccessWithScope =
        scopes !== SOURCE_SCOPES && !scopes.some((scope) => scope.includes("/devstorage."));
      return client;
    }
    case "authorized_user": {
      const endpoints = typeof json.token_uri === "string" ? { oauth2TokenUrl: json.token_uri } : {};
      const client = new UserRefreshClient({ ...options, endpoints });
      client.fromJSON(json);
      return client;
    }
    case "external_account":
      return externalAccount(context, json, scopes);
    case "external_account_authorized_user":
      return new ExternalAccountAuthorizedUserClient({
        ...json,
        ...options,
      } as ExternalAccountAuthorizedUserClientOptions);
    case "impersonated_service_account": {
      const [, endpoint, targetPrincipal] =
        /^(.+)\/v1\/projects\/-\/serviceAccounts\/([^/]+):generateAccessToken$/.exec(
          String(json.service_account_impersonation_url),
        ) ?? [];
      if (!targetPrincipal || !isRecord(json.source_credentials)) break;
      return new Impersonated({
        ...options,
        sourceClient: fromJson(context, json.source_credentials, SOURCE_SCOPES),
        endpoint,
        targetPrincipal,
        targetScopes: scopes,
        delegates: json.delegates as string[] | undefined,
        quotaProjectId: json.quota_project_id as string | undefined,
      });
    }
  }
  throw configError(
    "the Google credentials are incomplete, or their type is not supported",
    "use service_account, authorized_user, external_account, external_account_authorized_user or impersonated_service_account",
  );
}

function externalAccount(context: PluginContext, json: Json, scopes: string[]): AuthClient {
  const source = isRecord(json.credential_source) ? json.credential_source : {};
  if (source.certificate) {
    throw configError("credential_source.certificate is not supported", "use a file, URL, program or AWS source");
  }
  const getSubjectToken = subjectTokenSource(context, json, source);
  const own = getSubjectToken && { credential_source: undefined, subject_token_supplier: { getSubjectToken } };
  const options = clientOptions(context);
  const settings = { ...json, ...options, ...own, scopes };
  const client = ExternalAccountClient.fromJSON(settings as ExternalAccountClientOptions) as AuthClient;
  // The library gives the token exchange a transport of its own, which knows neither our proxy nor our authorities.
  // It has no option for this. sign-in.test.ts fails if an upgrade moves the member.
  Object.assign(Reflect.get(client, "stsCredential"), { transporter: options.transporter });
  return client;
}

/** Our proxy, authorities and time limit. Retries are the caller's, and the library's logging would print tokens. */
function clientOptions(context: PluginContext): { transporter: gaxios.Gaxios; useAuthRequestParameters: boolean } {
  const retryConfig = { shouldRetry: (): boolean => false };
  return {
    transporter: new gaxios.Gaxios({ agent: agentFor(context), timeout: context.timeoutMs, retryConfig }),
    useAuthRequestParameters: false,
  };
}
