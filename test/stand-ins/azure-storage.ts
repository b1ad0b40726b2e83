import { createServer } from "node:https";
import { newAuthority } from "../support/certificates.ts";
import { bodyOf, listen, startProxy } from "../support/servers.ts";
import { answerSignIn, TOKEN } from "./azure-entra.ts";

export const ACCOUNT = "acct";
export const ACCESS_KEY = Buffer.from("made-up-storage-account-key-0123").toString("base64");
const BLOB_HOSTS = ["core.windows.net", "core.usgovcloudapi.net", "example.com"].map((end) => `${ACCOUNT}.blob.${end}`);
const MANAGERS = {
  "management.azure.com": "https://management.core.windows.net/",
  "management.usgovcloudapi.net": "https://management.core.usgovcloudapi.net",
  "management.example.com": "https://manager.example.com/",
};
const LOGINS = ["login.microsoftonline.com", "login.microsoftonline.us", "login.example.com"];
const KEYS = `/subscriptions/subscription/resourceGroups/group/providers/Microsoft.Storage/storageAccounts/${ACCOUNT}/listKeys`;

export const failure = (status, code) => ({ status, headers: { "x-ms-error-code": code } });
const REPLIES = {
  denied: failure(403, "AuthorizationPermissionMismatch"),
  missing: failure(404, "ContainerNotFound"),
  throttled: failure(503, "ServerBusy"),
  page: { status: 200, headers: { "content-type": "text/html" }, body: "<html>Please sign in</html>" },
  lost: { status: 404 },
};

export const backendBlock = (container, more = "") => `backend "azurerm" {
  storage_account_name = "${ACCOUNT}"
  container_name       = "${container}"
  key                  = "app/main.tfstate"
  ${more}
}`;
export const blobOf = (workspace) => `app/main.tfstate${workspace === "default" ? "" : `env:${workspace}`}`;

/**
 * A storage account, Resource Manager and Entra ID under their real names, behind a proxy that `env` leads to and that
 * refuses every other host. It adds the store suite's faults to the blob service `serve`, which gives
 * `{ status, headers, body }`. `last` is the latest request to that service, and `way` how the latest token was got.
 */
export async function startStorageFront(serve) {
  const front = { signIns: 0, keyFetches: 0, tokenSeconds: 3600, watch: () => {} };
  let [fault, count] = [undefined, 0];
  const strikes = (name, applies = true) => applies && fault === name && count-- > 0;
  const hasToken = (headers, resource) => {
    const [token, way, audience] = headers.authorization?.split("|") ?? [];
    front.way = way ?? front.way;
    return token === `Bearer ${TOKEN}` && audience === resource && !front.isRevoked?.(headers.authorization);
  };

  async function answerBlob(request) {
    const { method, url, headers } = request;
    front.last = request;
    await front.watch(request);
    const isUpload = method === "PUT" && !url.searchParams.has("comp");
    const action = headers["x-ms-lease-action"];
    const canned = Object.keys(REPLIES).find((name) => strikes(name));
    if (canned) return REPLIES[canned];
    if (strikes("hang")) return new Promise(() => {});
    if (strikes("unlock", action === "release")) return failure(500, "InternalError");
    if (strikes("upload-cut", isUpload)) return undefined;
    if (headers.authorization?.startsWith("Bearer") && !hasToken(headers, "https://storage.azure.com"))
      return failure(401, "InvalidAuthenticationInfo");
    const reply = await serve(request);
    return strikes("reply-lost", isUpload) || strikes("lock-reply-lost", action === "acquire") ? undefined : reply;
  }

  function answerOther(request) {
    const { method, url, headers, body } = request;
    if (!url.pathname.endsWith("/listKeys")) return answerSignIn(front, request, url, body.toString());
    front.keyFetches++;
    if (!hasToken(headers, MANAGERS[url.host])) return [401, {}];
    return method === "POST" && url.pathname === KEYS ? [200, { keys: [{ value: ACCESS_KEY }] }] : [404, {}];
  }

  async function handle(incoming, response) {
    const { method, headers, url: path } = incoming;
    const body = await bodyOf(incoming).catch(() => undefined);
    if (!body) return;
    const request = { method, headers, path, body, url: new URL(path, `https://${headers.host}`) };
    if (!BLOB_HOSTS.includes(request.url.host)) {
      const [status, json] = answerOther(request);
      return response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(json));
    }
    const reply = await answerBlob(request);
    if (reply) response.writeHead(reply.status, reply.headers).end(reply.body);
    else response.destroy();
  }

  const hosts = [...BLOB_HOSTS, ...Object.keys(MANAGERS), ...LOGINS];
  const authority = await newAuthority();
  const server = await listen(createServer(await authority.issue(hosts), handle));
  const proxy = await startProxy(Object.fromEntries(hosts.map((host) => [host, server.port])));
  return Object.assign(front, {
    env: { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url, SSL_CERT_FILE: authority.file },
    fail(name, times) {
      [fault, count] = [name, times];
    },
    onRequest(callback) {
      front.watch = callback;
    },
    close: () => Promise.all([server.close(), proxy.close()]),
  });
}
