import { configError, hasCode, refusal, TofucryptError } from "../core/errors.ts";
import { memo, once } from "../core/memo.ts";
import type { Call, Environment, KeyCall } from "../core/plugins.ts";
import type { Runtime } from "../core/runtime.ts";
import type { Secret } from "../core/secret.ts";
import type { ProviderBlock } from "../core/settings.ts";
import {
  isUnencrypted,
  type Metadata,
  type PluginBlock,
  type Settings,
  type Target,
  type TargetName,
} from "../core/settings.ts";
import type { Envelope } from "../format/envelope.ts";
import { RECOVERY } from "../format/key-group.ts";
import { isZip } from "../format/plan-archive.ts";
import type { Plaintext, Recognised } from "../format/recognise.ts";
import { type FailedAttempt, nothingOpens } from "./attempts.ts";
import { type Copies, checkContents, type Opening, rawContents } from "./contents.ts";
import type { KeyFacts } from "./key-name.ts";
import { FileKeys, NoKey } from "./keys.ts";
import { lineEndingHint } from "./line-ending.ts";
import { namesByType, underNames } from "./names.ts";
import { makeSealer, type Sealer } from "./sealer.ts";
import { type MethodNode, type ProviderNode, providersOf, Setup } from "./setup.ts";

// The engine encrypts and decrypts single files as OpenTofu does: it runs a configuration's key providers and methods,
// tries the fallbacks in order, and obeys enforced mode. It never reads or writes a store.

/** Explaining a wrong passphrase costs two derivations, which hundreds of unreadable files should not each pay. */
const MAX_NEWLINE_PROBES = 3;

export interface TargetCall extends Call, Pick<KeyCall, "everyMember"> {
  /** By default the file's content decides. */
  readonly target?: TargetName | undefined;
  /** By default an archive copy is refused. */
  readonly copies?: Copies | undefined;
  /** No module is known to own the file, so a key provider is also tried on the entries of its type under other names. */
  readonly byType?: boolean | undefined;
}

export interface Opened extends Partial<KeyFacts> {
  readonly plaintext: Plaintext;
  /** The address of the method that opened it. Undefined for plaintext under no block at all. */
  readonly method: string | undefined;
  /** It is not stored as its target's primary method would store it. */
  readonly usedFallback: boolean;
  /** No configured method opened it. A key from a `--from-*` flag or the recovery key did. */
  readonly usedOldKey?: boolean;
  /** How its key derivation falls short of the configured one. */
  readonly weakness?: string | undefined;
  /** The name in `meta` of the provider that gave its key. */
  readonly metaKey?: string | undefined;
  /** The configuration has that provider under another name. */
  readonly isByType?: boolean | undefined;
  readonly key?: Secret | undefined;
  readonly passphrase?: Secret | undefined;
  /** Decrypts an envelope with the key that opened this one, and asks no provider. Absent where a program decrypts. */
  readonly reopen?: ((file: Envelope) => Promise<Plaintext>) | undefined;
}

/** Whether the file needs no other key: it is under the primary method, and a version of its key that is still allowed. */
export function isCurrent({ usedFallback, isOutdated }: Pick<Opened, "usedFallback" | "isOutdated">): boolean {
  return !usedFallback && !isOutdated;
}

/** Anyone can encrypt to a recovery key, so a file that only such a key opened may be anyone's. */
export function isByRecovery({ keyName, group }: Pick<Opened, "keyName" | "group">): boolean {
  return keyName?.type === RECOVERY || group?.isByRecovery === true;
}

interface Candidate {
  readonly method: PluginBlock;
  /** It stands in for the primary method, under the provider name that the file shows. */
  readonly primary?: boolean;
  readonly isOldKey: boolean;
  /** Set when it is tried only as one of the plan's methods in these settings. */
  readonly planOf?: Settings | undefined;
  readonly node: MethodNode;
  readonly isByType?: boolean;
}

interface Unsealed extends Candidate {
  readonly bytes: Uint8Array;
  readonly key: Secret | undefined;
  readonly facts: KeyFacts;
}

/** One configuration at work: its fallback chains and enforced mode, over the key providers and methods. */
export class Engine {
  readonly settings: Settings;
  readonly setup: Setup;
  readonly #oldSettings: readonly Settings[];
  readonly #setupIn: (env: Environment | undefined) => Setup;
  #failedProbes = 0;

  /** `oldSettings` hold old keys. They are tried after the configured ones, and never used to write. */
  constructor(runtime: Runtime, folder: string, settings: Settings, oldSettings: readonly Settings[] = []) {
    this.settings = settings;
    const setups = new Map<Environment | undefined, Setup>();
    this.#setupIn = (env) =>
      memo(setups, env, () => new Setup(runtime.plugins, runtime.withEnv(env ?? runtime.env).context(folder)));
    this.setup = this.#setupIn(undefined);
    this.#oldSettings = oldSettings;
  }

  /** Whether the outcome of the calls so far could differ in another workspace. */
  sawWorkspace(): boolean {
    return [this.settings, ...this.#oldSettings].some((settings) => settings.sawWorkspace?.());
  }

  /** Reads a stored file as OpenTofu would. No plaintext is returned before its tag is checked. */
  async open(file: Recognised, call: TargetCall = {}): Promise<Opened> {
    if (file.kind !== "envelope") return this.#acceptPlaintext(file, call.target ?? file.kind);
    const { bytes, node, key, facts, method, primary, isOldKey, isByType } = await this.#unseal(
      file,
      call,
      planKeyMayOpen,
    );
    const opening = { copies: call.copies, isByRecovery: isByRecovery(facts) };
    const plaintext = checkContents(file, bytes, opening);
    const target = await this.settings.target(call.target ?? plaintext.kind);
    const providers = providersOf(node, "decryption");
    return {
      plaintext,
      method: method.address,
      ...facts,
      usedFallback:
        isOldKey ||
        facts.usedForeignKey ||
        Boolean(facts.group?.differences.length) ||
        !(primary || method === target?.methods[0]),
      usedOldKey: isOldKey,
      // A bare passphrase takes its settings from the file, so there are none to fall short of.
      weakness: this.settings.methodsFor
        ? undefined
        : (weaknessOf(file.meta, isOldKey ? await this.#configured(providers) : providers) ??
          facts.group?.keys.find((key) => key.weakness)?.weakness),
      metaKey: providers[0]?.block.metaKey,
      isByType,
      key,
      passphrase: providers.at(-1)?.passphrase,
      reopen: method.type === "aes_gcm" ? reopener(node, key, opening) : undefined,
    };
  }

  /** The authentic bytes inside an envelope, whatever they are. */
  async openRaw(envelope: Envelope, call: TargetCall = {}): Promise<Uint8Array> {
    return rawContents((await this.#unseal(envelope, call)).bytes, call.copies);
  }

  /** The passphrases of its key groups' members, as far as they can be evaluated. */
  async groupPassphrases(): Promise<Secret[]> {
    const ofBlock = async (block: ProviderBlock) => (await this.setup.provider(block)).instance.passphrases?.();
    const external = this.settings.providers.filter(({ type }) => type === "external");
    const found = await Promise.all(external.map((block) => ofBlock(block).catch(() => undefined)));
    return found.flatMap((each) => each ?? []);
  }

  /** The passphrases of the `--from-*` keys. One that cannot be evaluated is left out here, and reported when it is tried. */
  readonly #oldPassphrases = once(async (): Promise<Secret[]> => {
    const ofTarget = async (settings: Settings, name: TargetName): Promise<Secret[]> => {
      const found: Secret[] = [];
      for (const method of (await settings.target(name))?.methods ?? []) {
        const root = providersOf(await this.#setupIn(settings.env).method(method), "decryption").at(-1);
        found.push(...(root?.passphrase ? [root.passphrase] : ((await root?.instance.passphrases?.()) ?? [])));
      }
      return found;
    };
    const all = this.#oldSettings.flatMap((settings) => [ofTarget(settings, "state"), ofTarget(settings, "plan")]);
    return (await Promise.all(all.map((each) => each.catch(() => [])))).flat();
  });

  /** The block for a target that is about to be written. Its absence never means that plaintext is fine. */
  async requireTarget(name: TargetName): Promise<Target> {
    const target = await this.settings.target(name);
    if (!target) throw noBlock(this.settings, [name]);
    return target;
  }

  /** Makes a fresh key under the target's primary method. */
  async sealer(name: TargetName, call: Call = {}): Promise<Sealer> {
    return makeSealer(await this.primary(name), call);
  }

  /** The method that encrypts a target. */
  async primary(name: TargetName): Promise<MethodNode> {
    const [primary] = (await this.requireTarget(name)).methods;
    if (isUnencrypted(primary)) throw await this.whyNoKey(name);
    return this.setup.method(primary);
  }

  /** The error for a target that has no block, or whose primary method is unencrypted. */
  async whyNoKey(name: TargetName): Promise<TofucryptError> {
    const [primary] = (await this.settings.target(name))?.methods ?? [];
    if (!primary) return noBlock(this.settings, [name]);
    return refusal(
      `the primary method for ${name} is ${primary.address}, which is plaintext`,
      "make an encrypting method the primary with `tofucrypt key use NAME`",
    );
  }

  async encrypt(file: Recognised, call: TargetCall = {}): Promise<Uint8Array> {
    if (file.kind === "envelope") throw alreadyEncrypted();
    return (await this.sealer(call.target ?? file.kind, call)).seal(file);
  }

  async #acceptPlaintext(plaintext: Plaintext, name: TargetName): Promise<Opened> {
    const target = await this.settings.target(name);
    if (!target) return { plaintext, method: undefined, usedFallback: false };
    const method = target.methods.find(isUnencrypted);
    if (!method) {
      const rule = target.enforced ? `encryption is enforced for ${name}` : `${name} does not allow that`;
      throw refusal(
        `plaintext without unencrypted method: it is not encrypted, and ${rule}`,
        "if you expect plaintext here, encrypt it with `tofucrypt migrate --from-plaintext`",
      );
    }
    // OpenTofu refuses a broken primary method even when it is not needed.
    await this.setup.method(target.methods[0]);
    await this.setup.method(method);
    return { plaintext, method: method.address, usedFallback: !isUnencrypted(target.methods[0]) };
  }

  /** The configuration's own providers of the same names, which set the strength that a file should have. */
  async #configured(providers: readonly ProviderNode[]): Promise<ProviderNode[]> {
    const blocks = this.settings.providers.filter(({ metaKey, type }) =>
      providers.some(({ block }) => block.metaKey === metaKey && block.type === type),
    );
    // One that no method uses need not be valid.
    const nodes = await Promise.all(blocks.map((block) => this.setup.provider(block).catch(() => undefined)));
    return nodes.filter((node) => node !== undefined);
  }

  async #unseal(
    envelope: Envelope,
    { target, signal, everyMember, byType }: TargetCall,
    accept?: typeof planKeyMayOpen,
  ): Promise<Unsealed> {
    const names: TargetName[] = target ? [target] : envelope.serial === undefined ? ["plan", "state"] : ["state"];
    const fileKeys = new FileKeys({ signal, everyMember, oldPassphrases: this.#oldPassphrases });
    const failures: FailedAttempt[] = [];
    for await (const candidate of this.#candidates(envelope, names, byType)) {
      signal?.throwIfAborted();
      const { node } = candidate;
      try {
        const key = await fileKeys.key(node, envelope.meta);
        const bytes = await node.instance.decrypt(await envelope.ciphertext(), key, { signal });
        if (!accept || (await accept(candidate, bytes)))
          return { ...candidate, key, bytes, facts: fileKeys.factsOf(node) };
        throw notAState();
      } catch (error) {
        if (!hasCode(error, "wrong-key", "service", "malformed", "limit")) throw error;
        failures.push({ method: node, error, isOldKey: candidate.isOldKey });
      }
    }
    if (failures.length > 0)
      throw nothingOpens(failures, envelope.meta, await this.#nearMiss(failures, envelope, fileKeys));
    const targets = await Promise.all(names.map((name) => this.settings.target(name)));
    if (!targets.some(Boolean)) throw noBlock(this.settings, names);
    throw new TofucryptError("wrong-key", "no method opens this file: only unencrypted is configured for it", {
      hint: "add the method that wrote the file as a fallback, and keep it until every file is decrypted",
    });
  }

  async #nearMiss(failures: readonly FailedAttempt[], envelope: Envelope, keys: FileKeys): Promise<string | undefined> {
    if (failures.some(({ error }) => error.code !== "wrong-key")) return undefined;
    for (const { method } of failures.filter(({ error }) => !(error instanceof NoKey))) {
      if (this.#failedProbes++ >= MAX_NEWLINE_PROBES) break;
      const hint = await lineEndingHint(method, envelope, keys);
      if (!hint) continue;
      this.#failedProbes--;
      return hint;
    }
    return undefined;
  }

  /**
   * Each method once, in the order of trying. A mistake in a block stops everything, as in OpenTofu, but only when that
   * block is reached.
   */
  async *#candidates({ meta }: Envelope, names: readonly TargetName[], byType = false): AsyncGenerator<Candidate> {
    const seen = new Set<PluginBlock>();
    for (const settings of [this.settings, ...this.#oldSettings]) {
      const [isOldKey, setup] = [settings !== this.settings, this.#setupIn(settings.env)];
      const suggested = settings.methodsFor?.(meta) ?? [];
      for (const each of suggested) yield { ...each, isOldKey, node: await setup.method(each.method) };
      const named: Candidate[] = [];
      for (const name of suggested.length > 0 ? [] : names) {
        for (const method of (await settings.target(name))?.methods ?? []) {
          if (isUnencrypted(method) || seen.has(method)) continue;
          seen.add(method);
          const planOf = name === "plan" && names.length > 1 ? settings : undefined;
          const candidate = { method, isOldKey, planOf, node: await setup.method(method) };
          named.push(candidate);
          yield candidate;
        }
      }
      // Matches by type come last, since a fallback may hold the primary's key under its old name, as during a rename.
      for (const { node, ...candidate } of byType ? named : [])
        for (const stored of namesByType(node, meta))
          yield { ...candidate, node: underNames(node, stored), isByType: true };
    }
  }
}

/** A separate function, so that the closure does not keep the opened file in memory. */
function reopener({ instance }: MethodNode, key: Secret | undefined, opening: Opening): Opened["reopen"] {
  return async (file) => checkContents(file, await instance.decrypt(await file.ciphertext(), key, {}), opening);
}

/** Whoever has only the plan's key must not be able to make a state, which we would then seal under the state's. */
async function planKeyMayOpen({ method, planOf }: Candidate, bytes: Uint8Array): Promise<boolean> {
  return !planOf || isZip(bytes) || Boolean((await planOf.target("state"))?.methods.includes(method));
}

function notAState(): TofucryptError {
  return new TofucryptError(
    "wrong-key",
    "it opens the file, but it is a method for plans and the content is not a plan",
    {
      hint: "OpenTofu does not accept this file as a state; find out who wrote it. To look at it, use decrypt --target plan",
    },
  );
}

export function weaknessOf(meta: Metadata, providers: readonly ProviderNode[]): string | undefined {
  const weaknesses = providers.map(({ block, instance }) => {
    const stored = meta.get(block.metaKey);
    return stored && instance.weakness?.(stored);
  });
  return weaknesses.find(Boolean);
}

export function alreadyEncrypted(): TofucryptError {
  return refusal(
    "it is already encrypted",
    "OpenTofu cannot read a file that is encrypted twice; `tofucrypt rotate` changes the key",
  );
}

function noBlock(settings: Settings, names: readonly TargetName[]): TofucryptError {
  if (settings.absent) {
    return configError(
      "no encryption block found in the configuration or TF_ENCRYPTION",
      "if this root module is to be encrypted, run `tofucrypt init` in it. Otherwise choose another folder with -C, skip it with --exclude, or give --config or --passphrase-file",
    );
  }
  const [name = "state"] = names;
  const block = name.startsWith("remote:") ? "remote_state_data_sources" : name;
  return configError(
    `the encryption configuration has no block for ${names.join(" or ")}`,
    `add ${block} { method = method.TYPE.NAME } to the encryption block`,
  );
}
