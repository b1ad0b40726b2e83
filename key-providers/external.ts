import { encodeJson, readFields } from "../src/core/json.ts";
import { readMetadata } from "../src/core/metadata.ts";
import type { Call, KeyProviderType } from "../src/core/plugins.ts";
import { askProgram, checkCommand, protocolError } from "../src/core/program.ts";
import { Secret } from "../src/core/secret.ts";
import { ProgramExit } from "../src/core/subprocess.ts";

const ARGUMENTS = { command: { type: "strings", required: true } } as const;

interface Reply {
  readonly encryptionKey: Uint8Array | undefined;
  readonly decryptionKey: Uint8Array | undefined;
  readonly data: Record<string, unknown> | null;
}

/** Asks a program of the user's for keys, and stores whatever that program wants back. */
export const external: KeyProviderType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create({ command }, { folder, env }) {
    checkCommand("command", command);
    const program = { command, folder, env, magic: "OpenTofu-External-Key-Provider" };
    const ask = async (request: unknown, call: Call): Promise<Reply> =>
      readReply(await askProgram(program, encodeJson(request), call));

    return {
      async createKey(call) {
        // "Nothing stored" is spelled one way up to OpenTofu 1.11 and another from 1.12, and a program may know one.
        const { encryptionKey, data } = await ask({ external_data: null }, call).catch((error: unknown) =>
          error instanceof ProgramExit ? ask(null, call).catch(() => Promise.reject(error)) : Promise.reject(error),
        );
        if (!encryptionKey?.length) throw protocolError("returned no encryption_key");
        return { key: new Secret(encryptionKey), meta: encodeJson({ external_data: data }) };
      },

      // It runs even without metadata, as in OpenTofu: a program with a fixed key needs none.
      async recoverKey(meta, call) {
        const { external_data = null } = readMetadata(meta, { external_data: "object" });
        const { decryptionKey } = await ask({ external_data }, call);
        return decryptionKey?.length ? new Secret(decryptionKey) : undefined;
      },
    };
  },
};

function readReply(json: unknown): Reply {
  const reply = readFields(json, { keys: "object", meta: "object" }, true);
  const keys = readFields(reply?.keys ?? null, { encryption_key: "bytes", decryption_key: "bytes" }, true);
  const meta = readFields(reply?.meta ?? null, { external_data: "object" }, true);
  if (!reply || !keys || !meta) throw protocolError("replied with an unknown field, or with a key that is not base64");
  return { encryptionKey: keys.encryption_key, decryptionKey: keys.decryption_key, data: meta.external_data ?? null };
}
