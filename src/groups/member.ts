import { aesGcm } from "../../methods/aes-gcm.ts";
import { refusal, TofucryptError } from "../core/errors.ts";
import type { Call, Method, PluginContext } from "../core/plugins.ts";
import { type MemberKey, Secret } from "../core/secret.ts";
import type { ProviderBlock } from "../core/settings.ts";
import { weaknessOf } from "../engine/engine.ts";
import { createKey, type FileKeys } from "../engine/keys.ts";
import { blockError, fedWith, type MethodNode, providersOf, type Setup } from "../engine/setup.ts";
import { type MemberName, type Roster, type StoredMember, wrappingContext } from "../format/key-group.ts";

export const DATA_KEY_BYTES = 32;

/** One of the ways to a file's data key. */
export interface Member extends MemberName {
  /** False for a recovery member whose key the user did not give. */
  readonly canUnwrap: boolean;
  /** Evaluates and checks its arguments, and contacts nothing. Gives its passphrase, if it has one. */
  prepare(): Promise<Secret | undefined>;
  wrap(dataKey: Secret, roster: Roster, call: Call): Promise<Pick<StoredMember, "wrapped" | "meta">>;
  /** Throws "wrong-key" only when it is certain that this member does not open it. */
  unwrap(entry: StoredMember, roster: Roster, fileKeys: FileKeys): Promise<Unwrapped>;
}

export interface Unwrapped {
  readonly dataKey: Secret;
  readonly by: MemberKey;
  /** Its own passphrase failed, and one of the run's old ones opened it. */
  readonly usedOldPassphrase?: boolean;
}

/** A key provider's key wraps the data key, just as it would encrypt a whole state. */
export function providerMember(
  name: string,
  provider: ProviderBlock,
  setup: Pick<Setup, "method">,
  plugin: PluginContext,
): Member {
  const method = {
    ...provider,
    type: "aes_gcm",
    decode: async () => ({ values: {}, keys: { encryption: provider, decryption: provider } }),
  };
  const self = { name, type: provider.type };
  const cipher = (roster: Roster): Method =>
    aesGcm.create({ aad: wrappingContext(self, roster) }, { ...plugin, hasKeys: true });
  async function node(): Promise<MethodNode> {
    const built = await setup.method(method);
    if (built.usesWorkspace)
      throw blockError(
        provider,
        "tofu does not tell a key group its workspace",
        "give each workspace its own group file",
      );
    return built;
  }

  const prepare = async (): Promise<Secret | undefined> => providersOf(await node(), "encryption").at(-1)?.passphrase;

  /** Undefined if the key that `built` gives is not the entry's. */
  async function unwrapWith(
    built: MethodNode,
    { wrapped, meta }: StoredMember,
    roster: Roster,
    fileKeys: FileKeys,
  ): Promise<Unwrapped | undefined> {
    const key = await fileKeys.key(built, meta);
    const dataKey = await cipher(roster)
      .decrypt(Uint8Array.from(wrapped), key, fileKeys.call)
      .catch(() => undefined);
    if (!dataKey) return undefined;
    const { keyName, usedForeignKey: isForeign, isOutdated } = fileKeys.factsOf(built);
    const weakness = weaknessOf(meta, providersOf(built, "decryption"));
    return { dataKey: new Secret(dataKey), by: { name, ...keyName, isForeign, isOutdated, weakness } };
  }

  return {
    ...self,
    canUnwrap: true,
    prepare,

    async wrap(dataKey, roster, call) {
      const [built, meta] = [await node(), new Map<string, Uint8Array>()];
      if (built.impure)
        throw refusal(
          `its key depends on ${built.impure}(), which differs every run`,
          "take the key from env() or a key service",
        );
      const key = await createKey(built, meta, call);
      return { wrapped: await cipher(roster).encrypt(dataKey.reveal(), key, call), meta };
    },

    async unwrap(entry, roster, fileKeys) {
      const built = await node();
      const own = await unwrapWith(built, entry, roster, fileKeys);
      if (own) return own;
      const oldPassphrases = (await prepare()) ? await fileKeys.call.oldPassphrases?.() : undefined;
      for (const old of oldPassphrases ?? []) {
        const found = await unwrapWith(fedWith(built, old), entry, roster, fileKeys);
        if (found) return { ...found, usedOldPassphrase: true };
      }
      throw new TofucryptError("wrong-key", "wrong passphrase or key, or the file's list of members was altered");
    },
  };
}
