import { createHash, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { bodyOf, listen } from "../support/servers.ts";

export const USER = "made-up-user";
export const TOKEN = "glpat-made-up-token";
const LOCK_FIELDS = ["ID", "Operation", "Info", "Who", "Version", "Created", "Path"];

/** The kind of request that each fault meets, where it is not every one. */
const MEETS = {
  "upload-cut": "write",
  "reply-lost": "write",
  "lock-reply-lost": "lock",
  unlock: "unlock",
  "unlock-reply-lost": "unlock",
};

/**
 * GitLab's API for states: GET and POST at a state's address, and POST and DELETE at its `/lock`.
 * A place's `intercept(kind, response, request)` answers in the server's stead by returning something.
 * GitLab stores each serial only once; a place does so when its `uniqueSerials` is "gitlab", or in Gitea's words "gitea".
 */
export async function startGitlab(tls) {
  const places = new Map();
  async function serve(request, response) {
    const url = new URL(request.url, "http://127.0.0.1");
    const [, name, locking] = /^\/api\/v4\/projects\/1\/terraform\/state\/([^/]+)(\/lock)?$/.exec(url.pathname) ?? [];
    const body = await bodyOf(request).catch(() => undefined);
    const place = places.get(name);
    if (!body || !place) return void response.writeHead(404).end();
    const kind = (locking ? { POST: "lock", DELETE: "unlock" } : { GET: "read", POST: "write" })[request.method];
    place.requests.push({ kind, url, headers: request.headers });
    await place.before(kind);
    if (place.intercept?.(kind, response, request)) return;
    const fault = (MEETS[place.fault] ?? kind) === kind && place.faults-- > 0 ? place.fault : undefined;
    if (fault === "hang") return;
    if (fault === "upload-cut") return void request.socket.destroy();
    const [status, content = ""] = spoiled(fault) ?? answer(place, kind, url, request.headers, body);
    if (fault?.endsWith("reply-lost")) return void request.socket.destroy();
    response.writeHead(status).end(content);
  }
  const { port, close } = await listen(tls ? createTlsServer(tls, serve) : createServer(serve));

  function fresh() {
    const name = randomUUID();
    const address = `${tls ? "https" : "http"}://127.0.0.1:${port}/api/v4/projects/1/terraform/state/${name}`;
    const locking = {
      lock_address: `${address}/lock`,
      unlock_address: `${address}/lock`,
      lock_method: "POST",
      unlock_method: "DELETE",
    };
    const settings = { address, ...locking, retry_wait_min: 0 };
    const place = {
      address,
      settings,
      backend: httpBlock(settings),
      env: { TF_HTTP_USERNAME: USER, TF_HTTP_PASSWORD: TOKEN },
      url: () => address,
      flags: Object.entries({ ...locking, username: USER, password: TOKEN }).map(
        ([key, value]) => `--backend-config=${key}=${value}`,
      ),
      requests: [],
      versions: [],
      before() {},
      put: (_workspace, bytes) => void place.versions.push(Buffer.from(bytes)),
      get: () => place.versions.at(-1),
      fail: (fault, faults) => void Object.assign(place, { fault, faults }),
      onRequest: (before) => void Object.assign(place, { before }),
    };
    places.set(name, place);
    return place;
  }
  return { secrets: [TOKEN, btoa(`${USER}:${TOKEN}`)], close, fresh };
}

function httpBlock(settings) {
  const lines = Object.entries(settings).map(([name, value]) => `${name} = ${JSON.stringify(value)}\n`);
  return `backend "http" {\n${lines.join("")}}`;
}

const problem = (status, message) => [status, JSON.stringify({ message })];

function spoiled(fault) {
  return {
    denied: problem(403, "403 Forbidden"),
    missing: problem(404, "404 Project Not Found"),
    throttled: problem(429, "Retry later"),
    unlock: problem(500, "500 Internal Server Error"),
  }[fault];
}

function answer(place, kind, url, headers, body) {
  if (headers.authorization !== `Basic ${btoa(`${USER}:${TOKEN}`)}`) return problem(401, "401 Unauthorized");
  if (!kind) return problem(405, "405 Not Allowed");
  if (kind === "read") return place.get() ? [200, place.get()] : place.known ? [204] : problem(404, "404 Not found");
  if (headers["content-md5"] !== createHash("md5").update(body).digest("base64")) return problem(400, "bad digest");
  if (headers["content-type"] !== "application/json") return problem(415, "not JSON");
  const sent = JSON.parse(body);
  place.known = true;
  if (kind === "write") {
    if (place.lock?.ID !== (url.searchParams.get("ID") ?? undefined)) return problem(409, "locked");
    if (place.uniqueSerials && place.versions.some((version) => JSON.parse(version).serial === sent.serial))
      return place.uniqueSerials === "gitea"
        ? [409, "package file already exists"]
        : problem(422, "PG::UniqueViolation: ERROR:  duplicate key value violates unique constraint");
    place.versions.push(body);
    return [200];
  }
  if (kind === "unlock") {
    if (place.lock?.ID !== sent.ID) return [409];
    place.lock = undefined;
    return [200];
  }
  if (LOCK_FIELDS.some((field) => !(field in sent))) return problem(400, "a field is missing");
  const status = place.lock ? 409 : 200;
  place.lock ??= { ID: sent.ID, Who: USER, Created: new Date().toISOString() };
  return [status, JSON.stringify({ ...sent, ...place.lock })];
}
