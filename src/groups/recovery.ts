import { aesGcm } from "../../methods/aes-gcm.ts";
import { TofucryptError } from "../core/errors.ts";
import type { Call, PluginContext } from "../core/plugins.ts";
import { checkContents, checkCopy } from "../engine/contents.ts";
import type { Opened, TargetCall } from "../engine/engine.ts";
import { sealChecked } from "../engine/sealer.ts";
import type { Envelope } from "../format/envelope.ts";
import { readGroup } from "../format/key-group.ts";
import type { Plaintext } from "../format/recognise.ts";
import { recoveryMember } from "./age.ts";
import { unwrapKey, wrapNewKey } from "./data-key.ts";
import { noMemberOpens } from "./errors.ts";

// Files that are opened or written with recovery keys alone, and so with no configuration.

const STORED_AS = "key_provider.external.recovery";

/** Opens a key group's file with the context's recovery key. */
export async function openByRecovery(file: Envelope, context: PluginContext, call: TargetCall): Promise<Opened> {
  for (const [metaKey, meta] of file.meta) {
    const group = readGroup(meta);
    const members = group?.members.flatMap(({ name, recipient }) =>
      recipient ? recoveryMember(name, recipient, context.recoveryKey) : [],
    );
    if (!group || !members?.length) continue;
    const answers = await unwrapKey(members, group, call);
    const { dataKey: key, by } = answers.find(({ value }) => value)?.value ?? {};
    if (!key || !by) throw noMemberOpens(group.members, answers);
    const bytes = await aesGcm
      .create({}, { ...context, hasKeys: true })
      .decrypt(await file.ciphertext(), key, call)
      .catch(() => Promise.reject(notPlainAesGcm()));
    const keyName = { type: by.type, id: by.id, version: null };
    const plaintext = checkContents(file, bytes);
    checkCopy(plaintext, call.copies);
    return {
      plaintext,
      method: "the recovery key",
      usedFallback: true,
      usedOther: true,
      metaKey,
      key,
      keyName,
    };
  }
  throw new TofucryptError("wrong-key", "the file has no recovery member, so no recovery key opens it", {
    hint: "open it in its root module, with one of the keys that `tofucrypt inspect` lists",
  });
}

/** An envelope that only the holders of these recipients' keys can open. It is opened again with its data key. */
export async function sealForRecovery(
  plaintext: Plaintext,
  recipients: readonly string[],
  context: PluginContext,
  call: Call,
): Promise<Uint8Array> {
  const members = recipients.map((recipient, i) => recoveryMember(`recovery-${i + 1}`, recipient, undefined));
  const { key, meta } = await wrapNewKey(members, context, call);
  const method = aesGcm.create({}, { ...context, hasKeys: true });
  return sealChecked(
    plaintext,
    { address: "aes_gcm", method, key, meta: new Map([[STORED_AS, meta]]), keyFor: async () => key },
    call,
  );
}

function notPlainAesGcm(): TofucryptError {
  return new TofucryptError(
    "wrong-key",
    "the recovery key unwraps the file's data key, but the data key does not decrypt the file",
    {
      hint: "if its method has aad or its key goes through a chain, run this in its root module; otherwise the file is damaged",
    },
  );
}
