import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { nextFault } from "../support/key-provider-suite.ts";
import { bodyOf, listen } from "../support/servers.ts";

export const SECRET = "canary-secret-aws";
export const TOKEN = "canary-token-aws";
export const ACCOUNT = "111111111111";
export const ROLE_ACCOUNT = "222222222222";
export const roleArn = (name) => `arn:aws:iam::${ROLE_ACCOUNT}:role/${name}`;
export const keyArn = (name) => name.replace("alias/", `arn:aws:kms:eu-west-1:${ACCOUNT}:key/id-of-`);

/** Statuses and names are those of the KMS API reference. */
const FAULTS = {
  denied: [400, "AccessDeniedException"],
  disabled: [400, "DisabledException"],
  deleted: [400, "KMSInvalidStateException"],
  throttled: [400, "ThrottlingException"],
  outage: [500, "KMSInternalException"],
};

/**
 * KMS with real AES-GCM under the keys `alias/states` and `alias/other`, STS, and the endpoints that hand out credentials
 * to instances, containers and SSO users, all on one port. It does not verify signatures, but `requests` records the
 * `action`, `signer`, `region`, `host`, `token` and `input` of each. A role's access key tells its history:
 * `BLOCK.admin` is the role admin, assumed by the key BLOCK. Every refusal quotes SECRET, which no message may repeat.
 * Each answer waits for `before`, if a test sets it.
 */
export async function startAws(tls) {
  const service = { calls: { create: 0, recover: 0 }, requests: [], connections: 0, lifetimeMs: 3_600_000 };
  const keys = new Map(["alias/states", "alias/other", keyArn("alias/direct")].map((id) => [id, randomBytes(32)]));
  const expiry = () => new Date(Date.now() + service.lifetimeMs);

  function kms({ action, input }) {
    const refuse = (status, __type) => [status, { __type, message: SECRET }];
    const fault = nextFault(service, action === "Decrypt" ? "recover" : "create");
    if (fault) return fault === "hang" ? undefined : (service.replies?.[fault] ?? refuse(...FAULTS[fault]));
    if (input.KeyId && !keys.has(input.KeyId)) return refuse(400, "NotFoundException");
    const context = Buffer.from(JSON.stringify(Object.entries(input.EncryptionContext ?? {}).sort()));

    if (action === "GenerateDataKey") {
      const [plaintext, nonce] = [randomBytes({ AES_128: 16, AES_256: 32 }[input.KeySpec]), randomBytes(12)];
      const cipher = createCipheriv("aes-256-gcm", keys.get(input.KeyId), nonce).setAAD(context);
      const index = Buffer.of([...keys.keys()].indexOf(input.KeyId));
      const blob = Buffer.concat([index, nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
      return [200, { Plaintext: plaintext.toString("base64"), CiphertextBlob: blob.toString("base64") }];
    }
    // Like KMS, it finds the key from the blob, and compares only if the request names one.
    const blob = Buffer.from(input.CiphertextBlob, "base64");
    const id = [...keys.keys()][blob[0]];
    if (id && input.KeyId && id !== input.KeyId && !service.ignoresKeyId) return refuse(400, "IncorrectKeyException");
    try {
      const cipher = createDecipheriv("aes-256-gcm", keys.get(id), blob.subarray(1, 13));
      cipher.setAAD(context).setAuthTag(blob.subarray(-16));
      const plaintext = Buffer.concat([cipher.update(blob.subarray(13, -16)), cipher.final()]);
      return [200, { Plaintext: plaintext.toString("base64"), KeyId: keyArn(id) }];
    } catch {
      return refuse(400, "InvalidCiphertextException");
    }
  }

  function sts({ action, input, signer }) {
    const refuse = (status, code) => [status, xml({ ErrorResponse: { Error: { Code: code, Message: SECRET } } })];
    const answer = (result) => [200, xml({ [`${action}Response`]: { [`${action}Result`]: result } })];
    const fault = service.stsFaults?.shift();
    if (fault) return fault === "hang" ? undefined : refuse(...fault);
    if (action === "GetCallerIdentity") {
      const Account = signer.includes(".") ? ROLE_ACCOUNT : ACCOUNT;
      return answer({ Account, Arn: `arn:aws:iam::${Account}:user/someone` });
    }
    if (action !== "AssumeRole" && input.WebIdentityToken !== TOKEN) return refuse(400, "InvalidIdentityToken");
    const AccessKeyId = `${signer ?? "WEB"}.${input.RoleArn.split("/").at(-1)}`;
    const Expiration = expiry().toISOString();
    return answer({ Credentials: { AccessKeyId, SecretAccessKey: SECRET, SessionToken: TOKEN, Expiration } });
  }

  function handOut({ url, headers }) {
    const issue = (AccessKeyId) => [
      200,
      { Code: "Success", AccessKeyId, SecretAccessKey: SECRET, Token: TOKEN, Expiration: expiry() },
    ];
    if (url === "/container") return headers.authorization === TOKEN ? issue("CONTAINER") : [401, {}];
    // An offset in place of Z, and no Code.
    const Expiration = expiry().toISOString().replace(/\..*/, "+00:00");
    if (url === "/offset") return [200, { AccessKeyId: "OFFSET", SecretAccessKey: SECRET, Token: TOKEN, Expiration }];
    if (url === "/lasting") return [200, { AccessKeyId: "LASTING", SecretAccessKey: SECRET }];
    if (url.startsWith("/federation/credentials") && headers["x-amz-sso_bearer_token"] === TOKEN) {
      const keys = { accessKeyId: "SSO", secretAccessKey: SECRET, sessionToken: TOKEN };
      return [200, { roleCredentials: { ...keys, expiration: expiry().getTime() } }];
    }
    if (url === "/latest/api/token") return service.oldInstance ? [404, ""] : [200, TOKEN];
    if (!service.oldInstance && headers["x-aws-ec2-metadata-token"] !== TOKEN) return [401, ""];
    if (url.endsWith("/security-credentials/")) return [200, "worker"];
    return url.endsWith("/security-credentials/worker") ? issue("INSTANCE") : [404, ""];
  }

  /** Renews an `aws login` session. Each refresh token works once. */
  function signIn({ headers }, { refreshToken }) {
    if (!headers.dpop || refreshToken !== service.refreshToken)
      return [401, { error: "TOKEN_EXPIRED", message: SECRET }];
    service.refreshToken += "+";
    const accessToken = { accessKeyId: "RENEWED", secretAccessKey: SECRET, sessionToken: TOKEN };
    return [200, { accessToken, tokenType: "aws_sigv4", expiresIn: 900, refreshToken: service.refreshToken }];
  }

  async function handle(request, response) {
    const { headers, method, url } = request;
    const body = String(await bodyOf(request));
    const target = headers["x-amz-target"]?.split(".")[1];
    const input = target ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    const [, signer, region] = /Credential=([^/]+)\/\d+\/([^/]+)/.exec(headers.authorization ?? "") ?? [];
    const token = headers["x-amz-security-token"];
    const asked = { action: target ?? input.Action ?? url, signer, region, host: headers.host, token, input };
    service.requests.push(asked);
    await service.before?.(asked);
    const post = () => (url === "/v1/token" ? signIn(request, JSON.parse(body)) : target ? kms(asked) : sts(asked));
    const [status, reply] = (method === "POST" ? post() : handOut(request)) ?? [];
    if (!status) return;
    if (method === "PUT") response.setHeader("x-aws-ec2-metadata-token-ttl-seconds", "300");
    response.writeHead(status).end(typeof reply === "string" ? reply : JSON.stringify(reply));
  }

  const server = tls ? createTlsServer(tls, handle) : createServer(handle);
  server.on("connection", () => service.connections++);
  const { port, close } = await listen(server);
  return Object.assign(service, { port, close, url: `http${tls ? "s" : ""}://127.0.0.1:${port}` });
}

function xml(value) {
  if (typeof value === "string") return value;
  return Object.entries(value)
    .map(([name, inner]) => `<${name}>${xml(inner)}</${name}>`)
    .join("");
}
