import { createHash, generateKeyPairSync, randomUUID, verify, X509Certificate } from "node:crypto";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import forge from "node-forge";
import { folderWith } from "../support/run.ts";

export const TENANT = "11111111-1111-1111-1111-111111111111";
export const CLIENT = "22222222-2222-2222-2222-222222222222";
export const SECRET = "made-up~client-secret";
export const FEDERATED = "made-up.federated.token";
export const REQUEST_TOKEN = "made-up-request-token";
export const PASSWORD = "made-up-archive-password";
/** Every access token begins with this, then names the way that it was got and the resource that it is for. */
export const TOKEN = "made-up-access-token";

const tokenFor = (way, resource) => `${TOKEN}|${way}|${resource}`;
const inAnHour = () => Math.floor(Date.now() / 1000) + 3600;

/** A self-signed certificate and its PKCS#12 archive, in the old encryption that OpenTofu reads. */
export function newClientCertificate() {
  const pem = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" });
  const key = forge.pki.privateKeyFromPem(pem);
  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.setRsaPublicKey(key.n, key.e);
  certificate.serialNumber = "01";
  certificate.validity.notAfter = new Date(Date.now() + 86_400_000);
  certificate.setSubject([{ name: "commonName", value: "client" }]);
  certificate.setIssuer(certificate.subject.attributes);
  certificate.sign(key, forge.md.sha256.create());
  const archive = forge.pkcs12.toPkcs12Asn1(key, certificate, PASSWORD, { algorithm: "3des", count: 1 });
  return {
    registered: new X509Certificate(forge.pki.certificateToPem(certificate)),
    archive: Buffer.from(forge.asn1.toDer(archive).getBytes(), "latin1"),
  };
}

/** A folder with an `az` that is signed in, unless AZ_SIGNED_OUT is set. Its tokens repeat its last arguments. */
export function fakeAz() {
  const folder = folderWith({
    az: `#!/bin/sh
[ -n "$AZ_SIGNED_OUT" ] && echo "ERROR: Please run 'az login' to setup account." >&2 && exit 1
[ "$2" = show ] && echo '{"id":"subscription"}' && exit
while [ $# -gt 0 ]; do
  case $1 in --resource) resource=$2 ;; --tenant | --subscription) account="$account $1 $2" ;; esac
  shift
done
echo '{"accessToken":"${tokenFor(`cli'"$account"'`, `'"$resource"'`)}","expires_on":${inAnHour()}}'
`,
  });
  chmodSync(join(folder, "az"), 0o755);
  return folder;
}

/** Entra ID, a metadata host, and the token services of GitHub, Azure DevOps and managed identities: `[status, body]`. */
export function answerSignIn(state, { method, headers }, url, body) {
  const form = Object.fromEntries(new URLSearchParams(body));
  const query = Object.fromEntries(url.searchParams);
  const allow = (condition, reply) => (condition ? [200, reply] : [401, {}]);
  const managed = (condition, kind, client, resource = query.resource) =>
    allow(condition, {
      access_token: tokenFor(`${kind} ${client ?? "system"}`, resource),
      expires_on: String(inAnHour()),
      resource,
      token_type: "Bearer",
    });
  const bearer = headers.authorization === `Bearer ${REQUEST_TOKEN}`;

  switch (`${method} ${url.pathname}`) {
    case "GET /metadata/endpoints":
      return [
        200,
        {
          authentication: { loginEndpoint: "https://login.example.com/", audiences: ["https://manager.example.com/"] },
          resourceManager: "https://management.example.com/",
          suffixes: { storage: "example.com" },
        },
      ];
    case "GET /github":
      return allow(bearer, { value: `${FEDERATED}.${query.audience}` });
    case "POST /devops":
      return allow(bearer && query["api-version"], { oidcToken: `${FEDERATED}.${query.serviceConnectionId}` });
    case "GET /metadata/identity/oauth2/token":
      if (state.starting?.length) return [state.starting.shift(), {}];
      return managed(headers.metadata === "true", "machine", query.client_id);
    case "GET /app-service":
      return managed(headers["x-identity-header"] === REQUEST_TOKEN, "app service", query.client_id);
    case "GET /machine-learning":
      return managed(headers.secret === REQUEST_TOKEN, "machine learning", query.clientid);
    case "POST /cloud-shell":
      return managed(headers.metadata === "true", "cloud shell", undefined, form.resource);
  }

  const base = `${url.origin}/${url.pathname.split("/")[1]}`;
  const refuse = (code) => [
    400,
    { error: "invalid_client", error_codes: [code], error_description: `AADSTS${code}: no. ${body}` },
  ];
  if (!base.endsWith(TENANT)) return refuse(90002);
  if (method === "GET") {
    const [token_endpoint, authorization_endpoint] = ["token", "authorize"].map((end) => `${base}/oauth2/v2.0/${end}`);
    return [200, { token_endpoint, authorization_endpoint, issuer: `${base}/v2.0`, jwks_uri: `${base}/keys` }];
  }
  state.signIns++;
  if (state.entraOutages-- > 0) return [503, {}];
  if (form.client_id !== CLIENT) return refuse(700016);
  const grant = (way) => {
    const resource = /(\S+)\/\.default/.exec(form.scope)[1];
    const access_token = `${tokenFor(way, resource)}|${randomUUID()}`;
    return [200, { access_token, token_type: "Bearer", expires_in: state.tokenSeconds }];
  };
  if (form.client_secret) return form.client_secret === SECRET ? grant("secret") : refuse(7000215);
  if (form.client_assertion.startsWith(FEDERATED)) return grant(`oidc${form.client_assertion.slice(FEDERATED.length)}`);
  return state.certificate && signedBy(state.certificate, form.client_assertion)
    ? grant("certificate")
    : refuse(700027);
}

function signedBy(certificate, jwt) {
  const [head, claims, signature] = jwt.split(".");
  const header = JSON.parse(Buffer.from(head, "base64url"));
  const [hash, thumbprint] = header.x5t ? ["sha1", header.x5t] : ["sha256", header["x5t#S256"]];
  const key = { key: certificate.publicKey, padding: header.alg === "PS256" ? 6 : 1 };
  return (
    createHash(hash).update(certificate.raw).digest().equals(Buffer.from(thumbprint, "base64url")) &&
    verify("sha256", Buffer.from(`${head}.${claims}`), key, Buffer.from(signature, "base64url"))
  );
}
