import { existsSync, statSync } from "node:fs";
import type { ConnectionOptions, SecureVersion } from "node:tls";
import { readSettingFile, settingPath } from "../../cloud/credential-file.ts";
import { certificatesIn, trustedRoots, trusting } from "../../cloud/trust.ts";
import { configError } from "../../core/errors.ts";
import type { PluginContext } from "../../core/plugins.ts";
import type { PgSettings } from "./settings.ts";

// The password and the TLS settings, from where lib/pq finds them.

/** The one given, or else the first match in a password file that only its owner can read. */
export async function passwordFor(settings: PgSettings, context: PluginContext): Promise<string | undefined> {
  const { client, host, port, database, user } = settings;
  if (client.has("password")) return client.get("password");
  const path = settingPath(context, client.get("passfile") ?? "~/.pgpass");
  if (!existsSync(path) || (process.platform !== "win32" && statSync(path).mode & 0o077)) return undefined;
  const wanted = [host.startsWith("/") ? [host, "localhost"] : [host], [port], [database], [user]];
  for (const line of (await readSettingFile(context, "passfile", path)).split(/\r?\n/)) {
    const fields = [...`${line}:`.matchAll(/((?:[^:\\]|\\.)*):/gy)].map(([, field = ""]) =>
      field.replace(/\\(.)/g, "$1"),
    );
    if (fields.length === 5 && wanted.every((names, i) => ["*", ...names].includes(fields[i] ?? ""))) return fields[4];
  }
  return undefined;
}

/** Below `verify-ca` the chain is checked only if there is a root certificate, and below `verify-full` never the name. */
export async function tlsFor({ client, sslmode }: PgSettings, context: PluginContext): Promise<ConnectionOptions> {
  const verifies = sslmode.startsWith("verify-");
  async function pem(name: string, usual: string, required: boolean): Promise<string | undefined> {
    if (/^(1|t|true|yes|on)$/i.test(client.get("sslinline") ?? "")) return client.get(name);
    const path = settingPath(context, client.get(name) ?? `~/.postgresql/${usual}`);
    return required || existsSync(path) ? readSettingFile(context, name, path) : undefined;
  }
  const rootFile = client.get("sslrootcert");
  const root = rootFile === "system" ? undefined : await pem("sslrootcert", "root.crt", verifies && Boolean(rootFile));
  const ca = root === undefined ? trustedRoots(context.env) : certificatesIn(root);
  if (ca.length === 0) throw configError("sslrootcert holds no certificate", "it must be PEM");
  const cert = await pem("sslcert", "postgresql.crt", false);
  const key = cert && (await pem("sslkey", "postgresql.key", true));
  const [minVersion, maxVersion] = ["min", "max"].map(
    (end) => client.get(`ssl_${end}_protocol_version`)?.replace("1.0", "1") as SecureVersion | undefined,
  );
  const rejectUnauthorized = verifies || root !== undefined;
  try {
    return {
      secureContext: trusting(rejectUnauthorized ? ca : [], { cert, key, minVersion, maxVersion }),
      rejectUnauthorized,
      ...(sslmode !== "verify-full" && { checkServerIdentity: () => undefined }),
    };
  } catch {
    throw configError("sslcert or sslkey cannot be loaded", "both must be PEM, belong together, and not be encrypted");
  }
}
