import { aesGcm } from "../../methods/aes-gcm.ts";
import { TofucryptError } from "../core/errors.ts";
import type { Call, PluginContext } from "../core/plugins.ts";
import { checkContents } from "../engine/contents.ts";
import type { Opened, TargetCall } from "../engine/engine.ts";
import { sealChecked } from "../engine/sealer.ts";
import type { Envelope } from "../format/envelope.ts";
import { claimedGroups, readGroup } from "../format/key-group.ts";
import type { Plaintext } from "../format/recognise.ts";
import { recoveryMember } from "./age.ts";
import { unwrapKey, wrapNewKey } from "./data-key.ts";
import { altered, noMemberOpens } from "./errors.ts";

// Files that are opened or written with recovery keys alone, and so with no configuration.

const STORED_AS = "key_provider.external.recovery";

/** Opens a key group's file with the context's recovery key. Anyone can add a group to a file, so each is tried. */
export async function openByRecovery(file: Envelope, context: PluginContext, call: TargetCall): Promise<Opened> {
  const failures: unknown[] = [];
  for (const [metaKey, meta] of file.meta) {
    const opened = await openGroup(file, meta, context, call).catch((error) => void failures.push(error));
    if (!opened) continue;
    // Another group's key could open the same ciphertext to another plan, and be the one that tofu uses.
    if (opened.plaintext.kind === "plan" && claimedGroups(file.meta).length > 1)
      throw altered("it is a plan with several key groups");
    return { ...opened, metaKey };
  }
  throw (
    failures[0] ??
    new TofucryptError("wrong-key", "the file has no recovery member, so no recovery key opens it", {
      hint: "open it in its root module, with one of the keys that `tofucrypt inspect` lists",
    })
  );
}

/** Undefined where `meta` is not that of a group with a recovery member. */
async function openGroup(
  file: Envelope,
  meta: Uint8Array,
  context: PluginContext,
  call: TargetCall,
): Promise<Opened | undefined> {
  const group = readGroup(meta);
  const members = group?.members.flatMap(({ name, recipient }) =>
    recipient ? recoveryMember(name, recipient, context.recoveryKey) : [],
  );
  if (!group || !members?.length) return undefined;
  const answers = await unwrapKey(members, group, call);
  const { dataKey: key, by } = answers.find(({ value }) => value)?.value ?? {};
  if (!key || !by) throw noMemberOpens(group.members, answers);
  const bytes = await aesGcm
    .create({}, { ...context, hasKeys: true })
    .decrypt(await file.ciphertext(), key, call)
    .catch(() => Promise.reject(notPlainAesGcm()));
  return {
    plaintext: checkContents(file, bytes, { copies: call.copies, isByRecovery: true }),
    method: "the recovery key",
    usedFallback: true,
    usedOldKey: true,
    key,
    keyName: { type: by.type, id: by.id, version: null },
  };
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
