import { sameBytes } from "../core/bytes.ts";
import { hasCode, TofucryptError } from "../core/errors.ts";
import type { PluginContext } from "../core/plugins.ts";
import type { Secret } from "../core/secret.ts";
import type { ProviderBlock } from "../core/settings.ts";
import { checkContents } from "../engine/contents.ts";
import type { Opened, TargetCall } from "../engine/engine.ts";
import type { KeyFacts, KeyName } from "../engine/key-name.ts";
import { FileKeys } from "../engine/keys.ts";
import { namesByType, underNames } from "../engine/names.ts";
import { type MethodNode, providersOf } from "../engine/setup.ts";
import type { Envelope } from "../format/envelope.ts";
import { claimedGroup, readGroup } from "../format/key-group.ts";

// What whoever holds one key could do with a file: use it under any provider's name, or as a member of a key group.

/** One key, ready to use, apart from any configuration. */
export interface HeldKey {
  readonly method: MethodNode;
  readonly context: PluginContext;
}

type Way = () => Promise<KeyFacts & { readonly key: Secret | undefined }>;

/** Undefined only if it is certain that the key does not open the file. An outage is thrown. */
export function openWithKey(held: HeldKey, file: Envelope, call: TargetCall): Promise<Opened | undefined> {
  const { block, instance } = held.method;
  return firstThatWorks(held, file, call, async (found) => {
    const bytes = await instance.decrypt(await file.ciphertext(), found.key, call);
    const plaintext = checkContents(file, bytes, call);
    return { ...found, plaintext, method: block.address, usedFallback: true, usedOldKey: true };
  });
}

/** Whether the key gives a file's known data key. That needs no decrypting. */
export async function leadsTo(dataKey: Secret, held: HeldKey, file: Envelope, call: TargetCall): Promise<boolean> {
  const isSame = async ({ key }: { key: Secret | undefined }): Promise<true | undefined> =>
    (key && sameBytes(key.reveal(), dataKey.reveal())) || undefined;
  return (await firstThatWorks(held, file, call, isSame)) === true;
}

async function firstThatWorks<T>(
  held: HeldKey,
  file: Envelope,
  call: TargetCall,
  use: (found: Awaited<ReturnType<Way>>) => Promise<T | undefined>,
): Promise<T | undefined> {
  let undecided: TofucryptError | undefined;
  for (const way of waysIn(held, file, new FileKeys({ signal: call.signal }))) {
    try {
      const result = await use(await way());
      if (result) return result;
    } catch (error) {
      if (!(error instanceof TofucryptError)) throw error;
      if (!hasCode(error, "wrong-key", "malformed")) undecided ??= error;
    }
  }
  if (undecided) throw undecided;
  return undefined;
}

function* waysIn({ method, context }: HeldKey, { meta }: Envelope, fileKeys: FileKeys): Generator<Way> {
  const named = (stored: Envelope["meta"]): MethodNode[] => [
    method,
    ...namesByType(method, stored).map((names) => underNames(method, names)),
  ];
  for (const node of named(meta))
    yield async () => ({
      key: await fileKeys.key(node, meta),
      ...fileKeys.factsOf(node),
      keyName: asStored(node, fileKeys.factsOf(node).keyName),
    });

  const [provider] = providersOf(method, "decryption");
  for (const group of [...meta.values()].flatMap((stored) => (claimedGroup(stored) && readGroup(stored)) ?? []))
    for (const entry of group.members)
      for (const node of entry.type === provider?.block.type ? named(entry.meta) : [])
        yield async () => {
          const { providerMember } = await import("../groups/member.ts");
          const setup = { method: async () => ({ ...node, usesWorkspace: false }) };
          // With this setup, the block is only named and never evaluated.
          const member = providerMember(entry.name, provider?.block as ProviderBlock, setup, context);
          const { dataKey: key, by } = await member.unwrap(entry, group, fileKeys);
          const keyName = asStored(node, { type: by.type, id: by.id, version: by.version });
          return { key, keyName, usedForeignKey: false, isOutdated: undefined };
        };
}

/** A passphrase goes by its provider's address, and reports should give the one that the file has. */
function asStored(method: MethodNode, keyName: KeyName): KeyName {
  const stored = providersOf(method, "decryption").at(-1)?.block.metaKey;
  return keyName.type === "pbkdf2" && stored?.startsWith("key_provider.pbkdf2.") ? { ...keyName, id: stored } : keyName;
}
