import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createSecureContext, rootCertificates, type SecureContext, type SecureContextOptions } from "node:tls";
import type { Environment } from "../core/plugins.ts";

/** Where Go looks on Linux. */
const SYSTEM = {
  bundles: [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
  ],
  folders: ["/etc/ssl/certs", "/etc/pki/tls/certs"],
};
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/**
 * The authorities to trust, as PEM. OpenTofu takes SSL_CERT_FILE or else the system's first bundle, and every file in
 * SSL_CERT_DIR or else in the system's folders. Node adds its own, and NODE_EXTRA_CA_CERTS. As in both, a file that
 * cannot be read is passed over.
 */
export function trustedRoots(env: Environment, system: typeof SYSTEM = SYSTEM): string[] {
  const files = [
    env.SSL_CERT_FILE || system.bundles.find((path) => existsSync(path)),
    ...(env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(delimiter) : system.folders).flatMap(filesIn),
    env.NODE_EXTRA_CA_CERTS,
  ];
  const found = [
    ...rootCertificates,
    ...files.flatMap((file) => certificatesIn((file && attempt(() => readFileSync(file, "latin1"))) || "")),
  ];
  return [...new Map(found.map((pem) => [pem.replace(/\s/g, ""), pem])).values()];
}

/** As in Go, each certificate of `ca` is trusted as it is: a root, an intermediate, or the server's own. */
export function trusting(ca: readonly string[], more: SecureContextOptions = {}): SecureContext {
  return createSecureContext({ ...more, ca: [...ca], allowPartialTrustChain: true });
}

export function certificatesIn(pem: string): string[] {
  return pem.match(CERTIFICATE) ?? [];
}

export function filesIn(folder: string): string[] {
  return attempt(() => readdirSync(folder))?.map((name) => join(folder, name)) ?? [];
}

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
