import { createServer } from "node:http";
import { bodyOf, listen } from "../support/servers.ts";
import { SECRET } from "./aws.ts";
import { newBucket } from "./s3-bucket.ts";
import { serveTable } from "./s3-table.ts";

export const KEY = "app/terraform.tfstate";
export const keyOf = (workspace) => (workspace === "default" ? KEY : `env:/${workspace}/${KEY}`);

/** For a bucket's `allows`: all that OpenTofu asks for, and no more. */
export function leastRole({ step, key, query, headers }) {
  if (step === "GET list") return query.prefix === "env:/";
  if (query.versionId || Object.keys(headers).some((name) => /^x-amz-(tagging|acl|grant)/.test(name))) return false;
  return /^((GET|HEAD|PUT) state|(GET|PUT|DELETE) lock)$/.test(step) && /\.tfstate(\.tflock)?$/.test(key);
}

const REFUSALS = { denied: [403, "AccessDenied"], missing: [404, "NoSuchBucket"], throttled: [503, "SlowDown"] };
const writesState = ({ step }) => step === "PUT state";
const MEETS = {
  "upload-cut": writesState,
  "reply-lost": writesState,
  "download-cut": ({ step }) => step === "GET state",
  "lock-reply-lost": ({ step }) => /^(PUT|PutItem) lock$/.test(step),
  unlock: ({ step }) => /^(DELETE|DeleteItem) lock$/.test(step),
};

/**
 * S3 in path style and DynamoDB on one port, as `storeSuite` wants them. It does not verify signatures. Each place is a
 * `bucket` and a `table` of one `name`, and records its `requests`, each with a `step` such as "PUT lock" or
 * "DeleteItem digest". `fail` takes a pattern of steps as well. Every refusal quotes SECRET, which no message may repeat.
 */
export async function startS3() {
  const places = new Map();

  async function handle(request, response) {
    const asked = parse(request, await bodyOf(request));
    const place = places.get(asked.name);
    place?.requests.push(asked);
    await place?.before(asked);
    const fault = place?.nextFault(asked);
    if (fault === "hang") return;
    if (fault === "upload-cut") return void request.socket.destroy();

    const refusal = REFUSALS[fault === "unlock" ? "denied" : fault];
    const [status, content, headers = {}, message = SECRET] = asked.action
      ? refusal
        ? [400, { __type: fault === "throttled" ? "ThrottlingException" : "AccessDeniedException", message: SECRET }]
        : serveTable(place?.table, asked.action, asked.input)
      : (refusal ?? place?.bucket.serve(asked) ?? REFUSALS.missing);
    if (fault?.endsWith("reply-lost")) return void request.socket.destroy();

    const document = typeof content === "string" ? { Error: { Code: content, Message: message } } : (content ?? {});
    const body = Buffer.isBuffer(content) ? content : Buffer.from((asked.action ? JSON.stringify : xml)(document));
    response.writeHead(status, { ...headers, "content-length": body.length });
    if (fault === "download-cut") response.write(body.subarray(0, 10), () => request.socket.destroy());
    else response.end(body);
  }

  const { port, close } = await listen(
    createServer((request, response) => handle(request, response).catch(() => response.destroy())),
  );
  const url = `http://127.0.0.1:${port}`;
  const env = {
    AWS_ENDPOINT_URL: url,
    AWS_REGION: "eu-west-1",
    AWS_ACCESS_KEY_ID: "ENV",
    AWS_SECRET_ACCESS_KEY: SECRET,
  };

  function fresh() {
    const [name, bucket] = [`states-${places.size}`, newBucket()];
    let spoiled = {};
    const place = {
      name,
      bucket,
      table: new Map(),
      requests: [],
      env,
      backend: `backend "s3" {
        bucket = "${name}"
        key = "${KEY}"
        use_lockfile = true
        dynamodb_table = "${name}"
        max_retries = 3
      }`,
      flags: ["--backend-config", `dynamodb_table=${name}`],
      url: (workspace) => `s3://${name}/${keyOf(workspace)}`,
      put: (workspace, bytes, headers) => bucket.put(keyOf(workspace), bytes, headers),
      get: (workspace) => bucket.current(keyOf(workspace))?.body,
      before() {},
      onRequest(callback) {
        place.before = callback;
      },
      fail(fault, count, steps = /./) {
        spoiled = { fault, count, steps };
      },
      nextFault(asked) {
        const meets = spoiled.steps?.test(asked.step) && (MEETS[spoiled.fault]?.(asked) ?? true);
        return meets && spoiled.count-- > 0 ? spoiled.fault : undefined;
      },
    };
    places.set(name, place);
    return place;
  }
  return { url, secrets: [SECRET], fresh, close };
}

function parse({ method, url, headers }, body) {
  const action = headers["x-amz-target"]?.split(".")[1];
  if (action) {
    const input = JSON.parse(body);
    const subject = (input.Key ?? input.Item).LockID.S.endsWith("-md5") ? "digest" : "lock";
    return { name: input.TableName, step: `${action} ${subject}`, action, input, headers };
  }
  const [path, search] = url.split("?");
  const [, name, ...parts] = path.split("/").map(decodeURIComponent);
  const [key, query] = [parts.join("/"), Object.fromEntries(new URLSearchParams(search))];
  const part = ["tagging", "acl", "versions"].find((word) => word in query);
  const subject = part ?? (!key ? "list" : key.endsWith(".tflock") ? "lock" : "state");
  return { name, step: `${method} ${subject}`, method, key, query, headers, body };
}

function xml(value) {
  if (typeof value !== "object") return String(value).replace(/[<&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  return Object.entries(value)
    .flatMap(([name, inner]) => [inner ?? []].flat().map((item) => `<${name}>${xml(item)}</${name}>`))
    .join("");
}
