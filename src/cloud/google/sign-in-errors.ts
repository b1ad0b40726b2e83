import { configError, TofucryptError } from "../../core/errors.ts";
import { systemCode } from "../../core/system-error.ts";
import { networkFault, PassingFault, serviceError, statusFault } from "../faults.ts";

/** What the library's errors may carry. They also hold the request, secrets included, so nothing else is read. */
interface RequestError {
  readonly config?: { readonly url?: URL | string };
  readonly response?: {
    readonly status: number;
    readonly headers?: Headers;
    readonly data?: { readonly error?: unknown };
  };
}

/** Words a failure of google-auth-library from its address, status and OAuth code, never from its text. */
export function signInFailure(error: unknown): TofucryptError {
  if (error instanceof TofucryptError) return error;
  const { config, response } = (error ?? {}) as RequestError;
  const url = URL.parse(String(config?.url));
  if (!url) {
    return configError(
      "the Google credentials are incomplete, or yield no token",
      "check their fields and private key; for an external account, check its credential_source",
    );
  }
  // Of our agent's refusal, the library keeps only the code.
  if (systemCode(error) === "config") {
    return configError("the proxy's address is not usable", "check HTTPS_PROXY; SOCKS proxies are not supported");
  }
  const service = `Google sign-in at ${url.host}`;
  if (!response)
    return networkFault(service, error) ?? new PassingFault(`${service} gave no answer`, "check the network");
  const fault = statusFault(service, response.status, response.headers?.get("retry-after"));
  if (fault) return fault;

  const account = /\/serviceAccounts\/([^/]+):generateAccessToken$/.exec(url.pathname)?.[1];
  if (account && (response.status === 403 || response.status === 404)) {
    return serviceError(
      `access denied to impersonate ${account}`,
      "it must exist, and the caller needs iam.serviceAccounts.getAccessToken on it " +
        "(roles/iam.serviceAccountTokenCreator), as does each delegate on the next",
    );
  }
  const code = response.data?.error;
  const reason = typeof code === "string" && /^[a-z_]{1,30}$/.test(code) ? code : `HTTP ${response.status}`;
  return serviceError(
    `${service} refused the request (${reason})`,
    "the credentials may be expired or revoked: renew them, as with `gcloud auth application-default login`",
  );
}
