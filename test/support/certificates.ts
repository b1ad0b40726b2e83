import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { join } from "node:path";
import * as x509 from "@peculiar/x509";
import { folderWith } from "./run.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const newKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const validity = () => ({ notBefore: new Date(Date.now() - 3_600_000), notAfter: new Date(Date.now() + 86_400_000) });

/**
 * A throwaway authority, which is an intermediate one if it has a `parent`. `issue(names)` gives `{ cert, key }` as
 * PEM, good for a server or a client.
 */
export async function newAuthority(parent) {
  const keys = await newKeys();
  const subject = `CN=tofucrypt test ${parent ? "intermediate" : "authority"}`;
  const root = await x509.X509CertificateGenerator.create({
    subject,
    issuer: parent?.subject ?? subject,
    publicKey: keys.publicKey,
    signingKey: (parent?.keys ?? keys).privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
    ...validity(),
  });
  const pem = `${root.toString("pem")}\n`;

  async function issue(names = []) {
    const own = await newKeys();
    const alternatives = [...names, "localhost", "127.0.0.1"].map((value) => ({
      type: isIP(value) ? "ip" : "dns",
      value,
    }));
    const certificate = await x509.X509CertificateGenerator.create({
      subject: "CN=tofucrypt test",
      issuer: root.subject,
      publicKey: own.publicKey,
      signingKey: keys.privateKey,
      signingAlgorithm: ALGORITHM,
      extensions: [new x509.SubjectAlternativeNameExtension(alternatives)],
      ...validity(),
    });
    return {
      cert: `${certificate.toString("pem")}\n`,
      key: KeyObject.from(own.privateKey).export({ type: "pkcs8", format: "pem" }),
    };
  }
  return { subject, keys, pem, file: join(folderWith({ "ca.pem": pem }), "ca.pem"), issue };
}
