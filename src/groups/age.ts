import type { Decrypter, Encrypter, Identity } from "age-encryption";
import { decodeText, fromUtf8, toUtf8 } from "../core/bytes.ts";
import { about, configError, TofucryptError, usageError } from "../core/errors.ts";
import { checkCount, MAX_GROUP_MEMBERS } from "../core/limits.ts";
import { Secret } from "../core/secret.ts";
import { RECOVERY } from "../format/key-group.ts";
import { altered } from "./errors.ts";
import { DATA_KEY_BYTES, type Member } from "./member.ts";

// Recovery members. The library's errors are never passed on, since they may quote a key.

/**
 * age takes no additional data. So the group's version is a stanza of its own in the file's header, where age's MAC
 * covers it and the `age` command passes over it. Version 1 has none.
 */
const VERSION_STANZA = "tofucrypt-key-group";

/** The data key is an ordinary age file, which the `age` command opens too. */
export function recoveryMember(name: string, recipient: string, recoveryKey: Secret | undefined): Member {
  return {
    name,
    type: RECOVERY,
    recipient,
    canUnwrap: recoveryKey !== undefined,
    prepare: () => encrypterFor(recipient).then(() => undefined),

    async wrap(dataKey, { version }) {
      const [encrypter, { Stanza }] = [await encrypterFor(recipient), await import("age-encryption")];
      encrypter.addRecipient({ wrapFileKey: () => [new Stanza([VERSION_STANZA, `${version}`], new Uint8Array())] });
      return { wrapped: await bytesOf(await encrypter.encrypt(streamOf(dataKey.reveal()))), meta: new Map() };
    },

    async unwrap({ wrapped }, { version }) {
      const own = (await recipientsOf(recoveryKey)).indexOf(recipient);
      if (own < 0) {
        throw new TofucryptError("wrong-key", `the recovery key is not that of ${recipient}`, {
          hint: "`age-keygen -y FILE` prints the recipient of a recovery key, and `tofucrypt inspect` those of a file",
        });
      }
      let written: string | undefined;
      const versionReader: Identity = {
        unwrapFileKey(stanzas) {
          written = stanzas.find(({ args }) => args[0] === VERSION_STANZA)?.args[1];
          return null;
        },
      };
      const decrypter = await decrypterFor([versionReader, identitiesIn(recoveryKey)[own] as string]);
      const dataKey = await decrypter.decrypt(wrapped).catch(() => undefined);
      if (dataKey?.length !== DATA_KEY_BYTES) throw altered("its entry is damaged");
      if ((written ?? "1") !== `${version}`) throw altered("its entry was made for another version of the format");
      return { dataKey: new Secret(dataKey), by: { name, type: RECOVERY, id: recipient, version: null } };
    },
  };
}

/** The values of `--recipient`, each once. */
export async function checkedRecipients(given: readonly string[] = []): Promise<string[]> {
  const recipients = [...new Set(given.map((recipient) => recipient.trim()))];
  checkCount("recipients", recipients.length, MAX_GROUP_MEMBERS);
  for (const recipient of recipients)
    await encrypterFor(recipient).catch((error) => Promise.reject(about("--recipient", error)));
  return recipients;
}

export async function recipientsOf(recoveryKey: Secret | undefined): Promise<string[]> {
  const { identityToRecipient } = await import("age-encryption");
  return Promise.all(identitiesIn(recoveryKey).map(identityToRecipient));
}

// Given bytes, age reads its own result through `Response`, and loading that takes longer than all the rest of a call.

function streamOf(bytes: Uint8Array): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start(controller) {
      controller.enqueue(bytes);
      controller.close();
    },
  });
}

async function bytesOf(stream: ReadableStream<Uint8Array>): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of stream) chunks.push(chunk);
  return Buffer.concat(chunks);
}

function identitiesIn(recoveryKey: Secret | undefined): string[] {
  return recoveryKey ? fromUtf8(recoveryKey.reveal()).split("\n") : [];
}

/** Throws "config" unless it is an age public key. */
async function encrypterFor(recipient: string): Promise<Encrypter> {
  if (/AGE-SECRET-KEY-/i.test(recipient))
    throw configError(
      "this is a secret key, and a recipient is a public key",
      "keep it offline; `age-keygen -y FILE` prints its recipient",
    );
  const encrypter = new (await import("age-encryption")).Encrypter();
  try {
    encrypter.addRecipient(recipient);
  } catch {
    throw configError(
      "malformed age recipient",
      "copy the whole public key, which begins with age1; `age-keygen -y FILE` prints it",
    );
  }
  return encrypter;
}

/** The identities in a file that `age-keygen` wrote, one on a line. */
export async function readRecoveryKey(file: Uint8Array): Promise<Secret> {
  const lines = decodeText(file)
    .split(/[\r\n]/)
    .map((line) => line.trim());
  const identities = lines.filter((line) => line !== "" && !line.startsWith("#"));
  const [first = ""] = identities;
  if (/^(age-encryption\.org|-----BEGIN AGE)/.test(first))
    throw notAKey("it is itself encrypted", "pass it as --recovery-key <(age --decrypt FILE)");
  if (first.startsWith("age1"))
    throw notAKey("it holds a public key", "give the file with the secret key, as `age-keygen` wrote it");
  if (identities.length === 0) throw notAKey("it holds no key", "give the file that `age-keygen` wrote");
  await decrypterFor(identities);
  return new Secret(toUtf8(identities.join("\n")));
}

async function decrypterFor(identities: readonly (string | Identity)[]): Promise<Decrypter> {
  const decrypter = new (await import("age-encryption")).Decrypter();
  try {
    for (const identity of identities) decrypter.addIdentity(identity);
  } catch {
    throw notAKey(
      "a line of it is not a valid age identity",
      "each key begins with AGE-SECRET-KEY-; check it for a typing mistake. Plug-ins and SSH keys are not supported",
    );
  }
  return decrypter;
}

function notAKey(problem: string, hint: string): TofucryptError {
  return usageError(`it is not a recovery key: ${problem}`, hint);
}
