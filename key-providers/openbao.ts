import { serviceError } from "../src/cloud/faults.ts";
import { type OpenBaoReply, openBaoClient, openBaoSetting } from "../src/cloud/openbao.ts";
import { decodeBase64, encodeBase64 } from "../src/core/base64.ts";
import { fromUtf8, toUtf8 } from "../src/core/bytes.ts";
import { configError, TofucryptError } from "../src/core/errors.ts";
import { encodeJson, readFields } from "../src/core/json.ts";
import { readMetadata } from "../src/core/metadata.ts";
import type { Call, KeyProviderType } from "../src/core/plugins.ts";
import { type KeyOrigin, Secret } from "../src/core/secret.ts";

const ARGUMENTS = {
  key_name: { type: "string", required: true },
  address: { type: "string" },
  token: { type: "string" },
  key_length: { type: "integer", tuning: true },
  transit_engine_path: { type: "string" },
  associated_data: { type: "string" },
} as const;

/** Has the transit engine of OpenBao or Vault make a data key, and stores the wrapped copy. */
export const openbao: KeyProviderType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const { key_name: name } = values;
    const keyLength = values.key_length || 32;
    const associated_data = values.associated_data || undefined;
    if (name === "") throw configError("key_name is empty", "name a key of the transit engine");
    if (![16, 32, 64].includes(keyLength)) throw configError("unsuitable key_length", "use 16, 32 or 64");
    if (associated_data && !decodeBase64(associated_data)) {
      throw configError("associated_data is not base64", "wrap the text in base64encode()");
    }
    const mount = (values.transit_engine_path || "transit").split("/").filter(Boolean);
    const write = openBaoClient(context, values);
    const id = [...openBaoSetting(context, "NAMESPACE").split("/").filter(Boolean), ...mount, "keys", name].join("/");

    async function transit(
      operation: string,
      body: unknown,
      call: Call,
    ): Promise<{ key: Uint8Array; wrapped?: string }> {
      const path = [...mount.map(encodeURIComponent), operation, encodeURIComponent(name)].join("/");
      const reply = await write(path, body, call);
      if (reply.status !== 200) throw refusal(reply, name, path);
      const { plaintext, ciphertext } = readFields(reply.data, { plaintext: "bytes", ciphertext: "string" }) ?? {};
      if (!plaintext?.length) throw incomplete(path);
      return { key: plaintext, wrapped: ciphertext };
    }

    return {
      keyLength,

      async createKey(call) {
        const { key, wrapped } = await transit("datakey/plaintext", { bits: keyLength * 8, associated_data }, call);
        if (!wrapped || key.length !== keyLength) throw incomplete("datakey");
        return {
          key: new Secret(key),
          meta: encodeJson({ ciphertext: encodeBase64(toUtf8(wrapped)), associated_data }),
        };
      },

      // As in OpenTofu, the associated data comes from the file, so changing it in the block locks nothing out.
      async recoverKey(meta, call) {
        const stored = readMetadata(meta, { ciphertext: "bytes", associated_data: "string" });
        if (!stored.ciphertext?.length) return undefined;
        const body = { ciphertext: fromUtf8(stored.ciphertext), associated_data: stored.associated_data || undefined };
        const { key } = await transit("decrypt", body, call);
        return new Secret(key, { id, ...versionOf(body.ciphertext, context.minKeyVersion) });
      },
    };
  },
};

/** The server decrypts with the version that the ciphertext names, and takes v0 for the first. */
function versionOf(ciphertext: string, minimum = ""): Omit<KeyOrigin, "id"> {
  const named = /^vault:v\+?(\d+):/.exec(ciphertext)?.[1];
  if (named === undefined) return {};
  const version = Math.max(1, Number(named));
  return { version: String(version), isOutdated: /^\d{1,9}$/.test(minimum) ? version < Number(minimum) : undefined };
}

function refusal({ status, errors }: OpenBaoReply, name: string, path: string): TofucryptError {
  if (status === 401 || status === 403) {
    return serviceError(`access denied to the key ${name}`, `the token must be valid and have "update" on ${path}`);
  }
  if (/key not found|soft deleted/.test(errors)) {
    return serviceError(
      `the key ${name} was not found, or is deleted`,
      "check key_name, the mount path and the namespace",
    );
  }
  if (/too old|disallowed by policy/.test(errors)) {
    const hint = "lower the key's min_decryption_version, then rotate this file";
    return serviceError(`the version of the key ${name} that wrote this file is disabled`, hint);
  }
  if (/authentication failed|invalid ciphertext|invalid key version/.test(errors)) {
    return new TofucryptError("wrong-key", `wrong key or associated data: the key ${name} did not wrap this data key`, {
      hint: "check key_name and the server; a key that was deleted and made again is another key",
    });
  }
  if (status === 404)
    return serviceError(`no transit engine answers at ${path}`, "check transit_engine_path and the namespace");
  return serviceError(
    `OpenBao refused ${path} (HTTP ${status}${errors && `: ${errors}`})`,
    "check the address and the key's type",
  );
}

function incomplete(path: string): TofucryptError {
  return new TofucryptError("service", `the reply to ${path} holds no usable key`, {
    hint: "check that the address is OpenBao's or Vault's",
  });
}
