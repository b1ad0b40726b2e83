import { TofucryptError, usageError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import { Secret } from "../core/secret.ts";
import type { Metadata, PluginBlock, ProviderBlock, Settings } from "../core/settings.ts";
import { storedProviders } from "../format/inspect.ts";
import { normalised } from "../hcl/normal-form.ts";

/** OpenTofu 1.9 lists every configured provider in a file. Past this many, the file is only trying to waste time. */
const MAX_ENTRIES = 16;

/**
 * No configuration at all: PBKDF2 with OpenTofu's defaults into AES-GCM, for states and plans.
 * Reading tries each of a file's PBKDF2 entries. Writing uses `key_provider.pbkdf2.<keyName>`, or else
 * `storedName`, the entry of the file that is being replaced.
 */
export function passphraseSettings(passphrase: string, keyName?: string, storedName?: string): Settings {
  if (keyName !== undefined && !/^[\w-]+$/.test(keyName)) {
    throw usageError("invalid key name", "use letters, digits, underscores and hyphens");
  }
  const values = { passphrase: normalised(passphrase) };
  const provider = (name: string): ProviderBlock => ({
    address: name,
    metaKey: name,
    type: "pbkdf2",
    decode: async () => ({ values }),
  });
  const method = (source: ProviderBlock): PluginBlock => ({
    address: `method.aes_gcm.${source.address.replace(/^key_provider\.pbkdf2\./, "")}`,
    type: "aes_gcm",
    decode: async () => ({ values: {}, keys: { encryption: source, decryption: source } }),
  });
  const writer = provider(keyName ? `key_provider.pbkdf2.${keyName}` : (storedName ?? "key_provider.pbkdf2.default"));
  const primary = method(writer);

  return {
    providers: [writer],
    methods: [primary],
    targetNames: ["state", "plan"],
    target: async () => ({ enforced: false, methods: [primary] }),
    methodsFor: (meta) =>
      pbkdf2Entries(meta).map((name) => ({
        method: name === writer.metaKey ? primary : method(provider(name)),
        primary: keyName === undefined,
      })),
  };
}

/** The same methods, with another passphrase in every provider that takes one: `aad` and chains still apply. */
export function withPassphrase(settings: Settings, passphrase: string): Settings {
  const blocks = new Map<PluginBlock, PluginBlock>();
  const source = (key: ProviderBlock | Secret): ProviderBlock | Secret => (key instanceof Secret ? key : replaced(key));
  function replaced<Block extends PluginBlock>(block: Block): Block {
    const decode: PluginBlock["decode"] = async (schema, keysArgument) => {
      const { values, keys, ...traits } = await block.decode(schema, keysArgument);
      return {
        ...traits,
        values: values.passphrase ? { ...values, passphrase: normalised(passphrase) } : values,
        keys: keys && { encryption: source(keys.encryption), decryption: keys.decryption && source(keys.decryption) },
      };
    };
    return memo(blocks, block, () => ({ ...block, decode })) as Block;
  }
  return {
    providers: [],
    methods: [],
    targetNames: settings.targetNames,
    async target(name) {
      const target = await settings.target(name);
      return target && { ...target, methods: target.methods.map(replaced) as [PluginBlock] };
    },
  };
}

function pbkdf2Entries(meta: Metadata): string[] {
  const names = storedProviders(meta).flatMap(({ name, type }) => (type === "pbkdf2" ? [name] : []));
  if (names.length <= MAX_ENTRIES) return names;
  throw new TofucryptError("limit", `the file has more PBKDF2 entries than the limit of ${MAX_ENTRIES}`, {
    hint: "open it with its configuration instead of a bare passphrase",
  });
}
