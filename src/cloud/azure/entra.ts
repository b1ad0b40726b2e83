import type { AccessToken, ClientSecretCredentialOptions, TokenCredential } from "@azure/identity";
import { decodeBase64 } from "../../core/base64.ts";
import { fromUtf8, toUtf8 } from "../../core/bytes.ts";
import { configError, TofucryptError } from "../../core/errors.ts";
import { MAX_CONFIG_BYTES } from "../../core/limits.ts";
import { importOptional } from "../../core/optional.ts";
import { readWhole } from "../../core/read-file.ts";
import { readSettingFile, settingPath } from "../credential-file.ts";
import type { HttpReply } from "../http.ts";
import { endpointUrl, membersOf, pipelineOptions } from "./pipeline.ts";
import { pkcs12ToPem } from "./pkcs12.ts";
import { type SignIn, signInFailure, Unusable, type Way } from "./way.ts";

// The ways in which an application proves itself to Entra ID.

type Application = readonly [tenant: string, client: string];
type Identity = typeof import("@azure/identity");

export const certificate: Way = async (signIn) => {
  const { client_certificate: text, client_certificate_path: path, client_certificate_password } = signIn.settings;
  if (!text && !path) return undefined;
  const app = await application(signIn);
  const given = decodeBase64(text);
  if (!given) throw new Unusable("client_certificate is not base64");
  const archive = await valueOrFile(signIn, "client_certificate", given, path);
  const pem = await pkcs12ToPem(archive, client_certificate_password);
  if (!pem) throw new Unusable("it is not a PKCS#12 file with an RSA key, or client_certificate_password is wrong");
  return redeem(signIn, (sdk, options) => new sdk.ClientCertificateCredential(...app, { certificate: pem }, options));
};

export const secret: Way = async (signIn) => {
  if (!signIn.settings.client_secret && !signIn.settings.client_secret_file_path) return undefined;
  const app = await application(signIn);
  const password = await textOrFile(signIn, "client_secret");
  return redeem(signIn, (sdk, options) => new sdk.ClientSecretCredential(...app, password, options));
};

export const azureDevOps: Way = async (signIn) => {
  const { use_oidc, ado_service_connection_id: connection, oidc_request_token } = signIn.settings;
  if (!use_oidc || !connection) return undefined;
  const { SYSTEM_OIDCREQUESTURI: address, SYSTEM_ACCESSTOKEN } = signIn.context.env;
  const bearer = oidc_request_token || SYSTEM_ACCESSTOKEN;
  if (!address || !bearer) throw new Unusable("it needs SYSTEM_OIDCREQUESTURI and SYSTEM_ACCESSTOKEN");
  const app = await application(signIn);
  const url = endpointUrl("SYSTEM_OIDCREQUESTURI", address);
  url.searchParams.set("api-version", "7.1");
  url.searchParams.set("serviceConnectionId", connection);
  const headers = { authorization: `Bearer ${bearer}`, "content-type": "application/json" };
  const reply = await signIn.through({ service: "Azure DevOps", method: "POST", url, headers });
  const { oidcToken } = membersOf(reply.body);
  if (typeof oidcToken === "string") return federate(signIn, app, oidcToken);
  throw signInFailure(`Azure DevOps gave no token (HTTP ${reply.status})`, "check the service connection's ID");
};

export const oidc: Way = async (signIn) => {
  const { use_oidc, oidc_token, oidc_token_file_path } = signIn.settings;
  if (!use_oidc) return undefined;
  const app = await application(signIn);
  const token = oidc_token || oidc_token_file_path ? textOrFile(signIn, "oidc_token") : requestedToken(signIn);
  return federate(signIn, app, await token);
};

/** As in OpenTofu, only the variables that AKS sets count, and not client_id or tenant_id. */
export const workloadIdentity: Way = async (signIn) => {
  if (!signIn.settings.use_aks_workload_identity) return undefined;
  const { AZURE_TENANT_ID: tenant, AZURE_CLIENT_ID: client, AZURE_FEDERATED_TOKEN_FILE: path } = signIn.context.env;
  if (!tenant || !client || !path) {
    throw signInFailure(
      "workload identity needs AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE",
      "AKS sets them in pods that have the label azure.workload.identity/use",
    );
  }
  const token = await readSettingFile(signIn.context, "AZURE_FEDERATED_TOKEN_FILE", path);
  return federate(signIn, [tenant, client], token);
};

/** GitHub Actions' protocol. */
async function requestedToken({ settings, cloud, through }: SignIn): Promise<string> {
  if (!settings.oidc_request_url || !settings.oidc_request_token) {
    throw new Unusable("it needs oidc_token, oidc_token_file_path, or oidc_request_url and oidc_request_token");
  }
  const url = endpointUrl("oidc_request_url", settings.oidc_request_url);
  if (!url.searchParams.has("audience")) url.searchParams.set("audience", cloud.audience);
  const headers = {
    authorization: `Bearer ${settings.oidc_request_token}`,
    accept: "application/json; api-version=2.0",
  };
  const reply = await through({ service: "the OIDC issuer", method: "GET", url, headers });
  const { value } = membersOf(reply.body);
  if (typeof value !== "string") throw new Unusable(`oidc_request_url gave no token (HTTP ${reply.status})`);
  return value;
}

async function application(signIn: SignIn): Promise<Application> {
  if (!signIn.settings.tenant_id) throw new Unusable("tenant_id is not set");
  return [signIn.settings.tenant_id, await textOrFile(signIn, "client_id")];
}

async function textOrFile(signIn: SignIn, name: "client_id" | "client_secret" | "oidc_token"): Promise<string> {
  const { settings } = signIn;
  return fromUtf8(await valueOrFile(signIn, name, toUtf8(settings[name]), settings[`${name}_file_path`]));
}

/** Where both are given they must agree. As in OpenTofu, a file's last line break is part of the value. */
async function valueOrFile({ context }: SignIn, name: string, value: Uint8Array, path: string): Promise<Uint8Array> {
  const unreadable = (error: unknown): never => {
    throw error instanceof TofucryptError ? new Unusable(error.message) : error;
  };
  const stored =
    path && (await readWhole(settingPath(context, path), `the file of ${name}`, MAX_CONFIG_BYTES).catch(unreadable));
  if (!stored || stored.length === 0) {
    if (value.length === 0) throw new Unusable(`${name} is not set`);
    return value;
  }
  if (value.length > 0 && Buffer.compare(value, stored) !== 0) throw new Unusable(`${name} and its file differ`);
  return stored;
}

function federate(signIn: SignIn, app: Application, token: string): Promise<AccessToken> {
  return redeem(signIn, (sdk, options) => new sdk.ClientAssertionCredential(...app, async () => token, options));
}

async function redeem(
  { cloud, resource, through }: SignIn,
  credential: (sdk: Identity, options: ClientSecretCredentialOptions) => TokenCredential,
): Promise<AccessToken> {
  const sdk = await importOptional("@azure/identity", () => import("@azure/identity"));
  // The SDK flattens every failure into text, so ours are worded from the last exchange.
  let last: Promise<HttpReply> | undefined;
  const pipeline = await pipelineOptions("Entra ID", (request) => {
    last = through(request);
    return last;
  });
  try {
    const options = { ...pipeline, authorityHost: cloud.authority, disableInstanceDiscovery: true };
    const token = await credential(sdk, options).getToken(`${resource}/.default`);
    if (token) return token;
  } catch {
    if (!last) throw configError("the tenant or the client's credential is malformed", "check tenant_id and client_id");
  }
  throw refusal(await last);
}

const REFUSALS: readonly (readonly [codes: readonly number[], problem: string, hint: string])[] = [
  [[7000215], "the client secret is wrong", "use the secret's value and not its ID, with no line break after it"],
  [[7000222], "the client secret has expired", "make a new one"],
  [[700027], "the certificate is not accepted", "check that it is registered with the application, and still valid"],
  [[700016], "the tenant has no such application", "check client_id and tenant_id"],
  [[90002, 900023], "there is no such tenant", "check tenant_id and environment"],
  [[700024], "the federated token has expired", "get a new one, or use oidc_request_url"],
  [[70021, 700211, 700212, 700213], "no federated credential matches", "check its issuer, subject and audience"],
];

function refusal(reply: HttpReply | undefined): TofucryptError {
  const { error_codes: given } = membersOf(reply?.body ?? "");
  const code = Number(Array.isArray(given) && given[0]);
  const [, problem = "Entra ID gave no token", hint = "check tenant_id, client_id and the credential"] =
    REFUSALS.find(([codes]) => codes.includes(code)) ?? [];
  return signInFailure(`${problem} (${code ? `AADSTS${code}` : `HTTP ${reply?.status}`})`, hint);
}
