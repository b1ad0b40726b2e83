import type { DecryptParameters } from "@azure/keyvault-keys";
import { SIGN_IN_ARGUMENTS, signInSettings } from "../src/cloud/azure/arguments.ts";
import { type VaultReply, vaultKey } from "../src/cloud/azure/key-vault.ts";
import { serviceError } from "../src/cloud/faults.ts";
import { encodeBase64 } from "../src/core/base64.ts";
import { configError, TofucryptError } from "../src/core/errors.ts";
import { encodeJson } from "../src/core/json.ts";
import { damagedMetadata, readMetadata } from "../src/core/metadata.ts";
import type { Call, KeyProviderType } from "../src/core/plugins.ts";
import { Secret } from "../src/core/secret.ts";

const ARGUMENTS = {
  vault_uri: { type: "string", required: true },
  vault_key_name: { type: "string", required: true },
  key_length: { type: "integer", required: true, tuning: true },
  symmetric: { type: "boolean" },
  symmetric_key_size: { type: "integer" },
  ...SIGN_IN_ARGUMENTS,
} as const;

const METADATA = {
  ciphertext: "bytes",
  iv: "bytes",
  authentication_tag: "bytes",
  additional_authenticated_data: "bytes",
  key_version: "string",
  algo: "string",
} as const;

/** All that OpenTofu writes. A file may not ask for another, such as RSA1_5, whose refusals are a padding oracle. */
const ALGORITHMS = ["RSA-OAEP-256", "A128GCM", "A192GCM", "A256GCM"] as const;
/** A stored version becomes part of a URL. */
const VERSION = /^[0-9a-z]{0,64}$/i;
const MAX_KEY_LENGTH = 1024;

/** Makes a data key here, has Azure Key Vault or Managed HSM encrypt it, and stores the result. */
export const azureVault: KeyProviderType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const { vault_key_name: name, key_length: keyLength } = values;
    const wanted = values.symmetric ? `A${values.symmetric_key_size}GCM` : "RSA-OAEP-256";
    const algo = ALGORITHMS.find((known) => known === wanted);
    if (!algo) throw configError("unsuitable symmetric_key_size", "with symmetric = true, use 128, 192 or 256");
    if (!/^[0-9a-z-]{1,127}$/i.test(name)) {
      throw configError("unsuitable vault_key_name", "a key's name has 1 to 127 letters, digits and hyphens");
    }
    if (keyLength < 1 || keyLength > MAX_KEY_LENGTH) throw configError("unsuitable key_length", "use 16, 24 or 32");
    const vault = vaultUrl(values.vault_uri);
    const { withKey, versions } = vaultKey(context, signInSettings(values, context.env), vault, name);
    const subject = `the key ${name} in ${vault.host}`;

    /** A version's ID says nothing of its age, so the minimum is a place in the key's list of versions. */
    async function isOutdated(version: string, call: Call): Promise<boolean | undefined> {
      const minimum = context.minKeyVersion?.toLowerCase();
      if (minimum === undefined) return undefined;
      const reply = await versions(call);
      if (!reply.result) throw refusal(reply, subject, "list");
      const oldest = minimum.length === 32 ? reply.result.indexOf(minimum) : Number(minimum) - 1;
      // A version that the list lacks was made since.
      return oldest < 0 ? undefined : reply.result.slice(0, oldest).includes(version.toLowerCase());
    }

    return {
      keyLength,

      async createKey(call) {
        const plaintext = context.primitives.randomBytes(keyLength);
        const reply = await withKey("", call, (key, options) => key.encrypt({ algorithm: algo, plaintext }, options));
        const { result, version } = reply;
        if (!result?.result?.length || !version || !VERSION.test(version)) throw refusal(reply, subject, "encrypt");
        const meta = encodeJson({
          ciphertext: encodeBase64(result.result),
          iv: base64OrNull(result.iv),
          authentication_tag: base64OrNull(result.authenticationTag),
          additional_authenticated_data: base64OrNull(result.additionalAuthenticatedData),
          key_version: version,
          algo,
        });
        return { key: new Secret(plaintext), meta };
      },

      async recoverKey(meta, call) {
        const { ciphertext, key_version: version = "", ...stored } = readMetadata(meta, METADATA);
        if (!ciphertext?.length) return undefined;
        const algorithm = ALGORITHMS.find((known) => known === (stored.algo || algo));
        if (!algorithm) throw damagedMetadata("algo is not one that OpenTofu writes");
        if (!VERSION.test(version)) throw damagedMetadata("key_version is not the version of a key");
        const parameters = {
          algorithm,
          ciphertext,
          iv: stored.iv,
          authenticationTag: stored.authentication_tag,
          additionalAuthenticatedData: stored.additional_authenticated_data,
        } as DecryptParameters;

        let reply = await withKey(version, call, (key, options) => key.decrypt(parameters, options));
        if (reply.result?.result?.length) {
          const used = reply.version ?? version;
          const origin = {
            id: `${vault.origin}/keys/${name}`,
            version: used,
            isOutdated: await isOutdated(used, call),
          };
          return new Secret(reply.result.result, origin);
        }
        if (reply.status === 404 && version) {
          // A deleted key and another key's version look alike. Only a key that exists complains of a bad ciphertext.
          const probe = { ...parameters, ciphertext: new Uint8Array(1) };
          reply = await withKey("", call, (key, options) => key.decrypt(probe, options));
        }
        if (reply.status !== 400 || !/BadParameter/.test(reply.codes)) throw refusal(reply, subject, "decrypt");
        throw new TofucryptError("wrong-key", `wrong key: ${subject} did not encrypt this data key`, {
          hint: "check vault_uri and vault_key_name; a key that was purged and made again is another key",
        });
      },
    };
  },
};

function base64OrNull(bytes: Uint8Array | undefined): string | null {
  return bytes?.length ? encodeBase64(bytes) : null;
}

function vaultUrl(address: string): URL {
  const url = URL.parse(address);
  const named = url && /^(?![^.]*--)[a-z][0-9a-z-]{1,22}[0-9a-z](\.|$)/.test(url.hostname);
  if (named && url.href === `https://${url.host}/`) return url;
  throw configError(
    "unsuitable vault_uri",
    "write https://NAME.vault.azure.net, where NAME has 3 to 24 letters, digits and single hyphens",
  );
}

function refusal({ status, codes, said }: VaultReply<unknown>, subject: string, operation: string): TofucryptError {
  if (status === 200) return serviceError(`the reply about ${subject} is incomplete`, "check vault_uri");
  if (status === 404) {
    return serviceError(`${subject} was not found, or is deleted`, "check vault_key_name, or recover the deleted key");
  }
  if (/KeyDisabled/.test(codes)) {
    return serviceError(`${subject} is disabled`, "enable the key. Old files need the key version that wrote them");
  }
  if (/ForbiddenBy(Firewall|Connection)/.test(codes)) {
    return serviceError(`the vault's firewall denied access to ${subject}`, "use a network that the vault admits");
  }
  if (/ForbiddenBy(Rbac|Policy)|AccessDenied/.test(codes)) {
    const hint = `grant keys/${operation}, which the role Key Vault Crypto User has`;
    return serviceError(`access denied to ${subject}`, hint);
  }
  return serviceError(
    `the vault refused to ${operation} with ${subject} (HTTP ${status}${said && `: ${said}`})`,
    "check the key's state, dates and permitted operations, the caller's role, and that symmetric matches the key's type",
  );
}
