import { toUtf8 } from "../../core/bytes.ts";
import { configError } from "../../core/errors.ts";
import { Unavailable } from "../faults.ts";
import { type AzureRequest, endpointUrl, membersOf } from "./pipeline.ts";
import { accessToken, type SignIn, signInFailure, type Way } from "./way.ts";

const INSTANCE_METADATA = "http://169.254.169.254";
const INSTANCE_PATH = "/metadata/identity/oauth2/token";
/** What the instance metadata service answers while it starts or is updated. */
const STARTING = [404, 410];

/** Not the SDK's credential, which picks its endpoint from process.env, once for the whole process. */
export const managedIdentity: Way = async (signIn) => {
  if (!signIn.settings.use_msi) return undefined;
  const request = tokenRequest(signIn);
  const reply = await signIn.through({ service: "the managed identity service", ...request });
  if (request.url.pathname === INSTANCE_PATH && STARTING.includes(reply.status)) {
    throw new Unavailable(
      `Azure's instance metadata service is not ready (HTTP ${reply.status})`,
      "it can take 70 s after a start, so try --timeout 90; outside Azure, remove use_msi",
    );
  }
  const { access_token, expires_on } = membersOf(reply.body);
  if (typeof access_token === "string") return accessToken(access_token, expires_on);
  throw signInFailure(
    `the managed identity service gave no token (HTTP ${reply.status})`,
    "check that this machine has an identity; client_id chooses a user-assigned one",
  );
};

type TokenRequest = Omit<AzureRequest, "service">;

/** Each kind of host announces itself by its variables, which are read in the order of Microsoft's libraries. */
function tokenRequest({ context: { env }, settings, resource }: SignIn): TokenRequest {
  const { client_id } = settings;
  const endpoint = env.MSI_ENDPOINT ?? settings.msi_endpoint;
  const get = (url: URL, headers: Record<string, string>, query: Record<string, string | undefined>): TokenRequest => {
    for (const [name, value] of Object.entries({ ...query, resource })) if (value) url.searchParams.set(name, value);
    return { method: "GET", url, headers };
  };

  if (env.IDENTITY_ENDPOINT && env.IDENTITY_HEADER) {
    if (env.IDENTITY_SERVER_THUMBPRINT) throw unsupported("Service Fabric (IDENTITY_SERVER_THUMBPRINT)");
    const appService = endpointUrl("IDENTITY_ENDPOINT", env.IDENTITY_ENDPOINT);
    return get(appService, { "x-identity-header": env.IDENTITY_HEADER }, { "api-version": "2019-08-01", client_id });
  }
  if (endpoint && env.MSI_SECRET) {
    const machineLearning = endpointUrl("msi_endpoint or MSI_ENDPOINT", endpoint);
    const clientid = client_id || env.DEFAULT_IDENTITY_CLIENT_ID;
    return get(machineLearning, { secret: env.MSI_SECRET }, { "api-version": "2017-09-01", clientid });
  }
  if (endpoint) {
    if (client_id) throw unsupported("Cloud Shell (msi_endpoint or MSI_ENDPOINT) with a client_id");
    return {
      method: "POST",
      url: endpointUrl("msi_endpoint or MSI_ENDPOINT", endpoint),
      headers: { metadata: "true", "content-type": "application/x-www-form-urlencoded" },
      body: toUtf8(new URLSearchParams({ resource }).toString()),
    };
  }
  if (env.IDENTITY_ENDPOINT && env.IMDS_ENDPOINT) throw unsupported("Azure Arc (IMDS_ENDPOINT)");
  const host = endpointUrl(
    "AZURE_POD_IDENTITY_AUTHORITY_HOST",
    env.AZURE_POD_IDENTITY_AUTHORITY_HOST || INSTANCE_METADATA,
  );
  const virtualMachine = new URL(INSTANCE_PATH, host);
  return get(virtualMachine, { metadata: "true" }, { "api-version": "2018-02-01", client_id });
}

function unsupported(host: string): Error {
  return configError(`use_msi is not supported on ${host}`, "use another sign-in method, such as the Azure CLI");
}
