import { generateKeyPairSync, randomUUID, verify } from "node:crypto";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { bodyOf, listen } from "../support/servers.ts";

export const TOKEN = "made-up-access-token";
export const SIGN_IN_HOSTS = ["oauth2", "www", "sts", "iamcredentials"].map((name) => `${name}.googleapis.com`);
export const SUBJECT_TOKEN = "made-up-oidc-token";
export const ROBOT = "robot@p.iam.gserviceaccount.com";
export const TARGET = "target@p.iam.gserviceaccount.com";
export const DELEGATE = "delegate@p.iam.gserviceaccount.com";
/** An account that can be impersonated only through DELEGATE. */
export const DISTANT = "distant@p.iam.gserviceaccount.com";
export const impersonationUrl = (account) =>
  `https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/${account}:generateAccessToken`;

const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

export const SERVICE_ACCOUNT = {
  type: "service_account",
  project_id: "p",
  client_email: ROBOT,
  private_key_id: "1",
  private_key: privateKey.export({ type: "pkcs8", format: "pem" }),
  token_uri: "https://oauth2.googleapis.com/token",
};
export const USER = {
  type: "authorized_user",
  client_id: "made-up-client",
  client_secret: "made-up-client-secret",
  refresh_token: "made-up-refresh-token",
};
/** A program for `credential_source.executable`, which is chatty on standard error. */
export const TOKEN_PROGRAM = `console.error("fetching a token");
const isAsked = process.env.GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE.endsWith("/ci");
const token = { token_type: process.env.GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE, id_token: "${SUBJECT_TOKEN}" };
console.log(JSON.stringify({ version: 1, success: isAsked, ...token, ...JSON.parse(process.argv[2] ?? "{}") }));`;
export const EXTERNAL_ACCOUNT = {
  type: "external_account",
  audience: "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci",
  subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
  token_url: "https://sts.googleapis.com/v1/token",
  credential_source: { file: "oidc-token" },
};

function signedClaims(jwt = "") {
  const [header, claims, signature = ""] = jwt.split(".");
  const isSigned = verify("sha256", Buffer.from(`${header}.${claims}`), publicKey, Buffer.from(signature, "base64url"));
  return isSigned ? JSON.parse(Buffer.from(claims, "base64url")) : undefined;
}

/**
 * Google's token, token exchange and impersonation endpoints over TLS, and a metadata server in plain HTTP.
 * `bearer(header)` tells whose token it is and for which scopes. The next `failures` requests get a 503.
 */
export async function startSignIn(certificate) {
  const tokens = new Map([[TOKEN, { who: "token holder", scope: "cloud-platform" }]]);
  const signIn = { requests: [], failures: 0, lifetime: 3600, bearer };

  function bearer(header = "") {
    const token = header.replace(/^Bearer /, "");
    if (signIn.isRevoked?.(token)) return undefined;
    const claims = signedClaims(token);
    return claims ? { who: claims.iss, scope: claims.scope } : tokens.get(token);
  }

  function issue(who, scope) {
    const token = `made-up-${randomUUID()}`;
    tokens.set(token, { who, scope });
    return { access_token: token, token_type: "Bearer", expires_in: signIn.lifetime };
  }

  function grant(form) {
    const claims = signedClaims(form.assertion);
    if (claims) return issue(claims.iss, claims.scope);
    if (form.refresh_token === USER.refresh_token) return issue("user", "cloud-platform");
    if (form.subject_token === SUBJECT_TOKEN) return issue("workload", form.scope);
    return undefined;
  }

  function impersonate(account, caller, { delegates, scope }) {
    if (!caller) return [401, { error: { code: 401, status: "UNAUTHENTICATED", message: "Invalid credentials" } }];
    const chain = { [TARGET]: "", [DISTANT]: `projects/-/serviceAccounts/${DELEGATE}` }[account];
    if (chain !== (delegates ?? []).join() || !/cloud-platform/.test(caller.scope)) {
      return [403, { error: { code: 403, status: "PERMISSION_DENIED", message: "Permission denied" } }];
    }
    const expireTime = new Date(Date.now() + signIn.lifetime * 1000).toISOString();
    return [200, { accessToken: issue(account, scope.join(" ")).access_token, expireTime }];
  }

  function google(request, body) {
    const account = /serviceAccounts\/(.+):generateAccessToken/.exec(decodeURIComponent(request.url))?.[1];
    if (account) return impersonate(account, bearer(request.headers.authorization), JSON.parse(body));
    if (request.url === "/oidc") return [200, { value: SUBJECT_TOKEN }];
    const token = grant(Object.fromEntries(new URLSearchParams(body)));
    // It quotes the request, so that a client that passes the text on is caught.
    return token ? [200, token] : [400, { error: "invalid_grant", error_description: body }];
  }

  function metadata(request) {
    const url = new URL(request.url, "http://localhost");
    if (request.headers["metadata-flavor"] !== "Google") return [403, {}];
    if (!url.pathname.endsWith("/service-accounts/default/token")) return [url.pathname === "/" ? 200 : 404, {}];
    return [200, issue("machine", url.searchParams.get("scopes"))];
  }

  const serve = (answer, headers) => async (request, response) => {
    const body = (await bodyOf(request)).toString();
    signIn.requests.push(request.url);
    const [status, json] = signIn.failures-- > 0 ? [503, {}] : answer(request, body);
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(json));
  };
  const secure = await listen(createTlsServer(certificate, serve(google)));
  const plain = await listen(createServer(serve(metadata, { "metadata-flavor": "Google" })));
  return Object.assign(signIn, {
    port: secure.port,
    metadataHost: `127.0.0.1:${plain.port}`,
    close: () => Promise.all([secure.close(), plain.close()]),
  });
}
