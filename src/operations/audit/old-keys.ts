import { passphraseSettings, withPassphrase } from "../../config/passphrase.ts";
import { encodeBase64 } from "../../core/base64.ts";
import { fromUtf8, toUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import type { Runtime } from "../../core/runtime.ts";
import { Secret } from "../../core/secret.ts";
import { isUnencrypted, type PluginBlock, type Settings } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { recipeOf } from "../../deployments/key-recipe.ts";
import type { Engine, TargetCall } from "../../engine/engine.ts";
import { type MethodNode, providersOf, Setup } from "../../engine/setup.ts";
import type { Envelope } from "../../format/envelope.ts";
import { claimedGroups } from "../../format/key-group.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import type { Decrypted } from "../../inventory/read.ts";
import { gapFor, type NotCovered } from "../../inventory/reference.ts";
import { type HeldKey, leadsTo, openWithKey } from "../../inventory/try-key.ts";
import { givesSameKey } from "../../preflight/checks/unchanged.ts";

// The keys that a run knows to be old: fallbacks, and what `previous` blocks and --from flags give. Someone who has stolen
// one would try it on every file, whatever its deployment and the name of its key provider. So the audit does too.

/** Where a run learnt of an old key. A flag applies to the whole run, and each of the others to one deployment. */
type KeySource = "fallback" | "retired-member" | "previous" | "flag";

export interface TriedKey {
  /** Such as "the fallback method.aes_gcm.old", or the flag that gave it. */
  readonly name: string;
  readonly source: KeySource;
  readonly deployments: readonly string[];
  /** How many files it opens. */
  readonly files: number;
}

/** One secret, however many deployments name it. */
interface OldKey {
  /** See `rootOf`. */
  readonly root: string;
  readonly kind: "passphrase" | "written out" | "service";
  /** The chains and methods that it is used with, each once. */
  readonly uses: Map<string, HeldKey>;
  /** The deployments that have it, by what they call it. */
  readonly names: Map<string, Set<string>>;
  /** Set where it stands for the former members of a key group. */
  readonly retired?: readonly string[] | undefined;
  /** By the ID of a service's key: whether this is that key. */
  readonly verdicts: Map<string, Promise<boolean>>;
  hasOpened: boolean;
}

/** Which old keys open one file. */
export interface Openers {
  readonly names: string[];
  /** What the first of them opened it to. */
  readonly opened?: Decrypted | undefined;
  /** Why one could not be tried, if none opened it. */
  readonly error?: TofucryptError | undefined;
}

export class OldKeys {
  /** The keys that could not be worked out. */
  readonly gaps: NotCovered[] = [];
  readonly #keys = new Map<string, OldKey>();
  /** By a deployment's name: the roots of its keys, old and new. */
  readonly #roots = new Map<string, Set<string>>();
  readonly #holders = new Set<string>();
  readonly #runtimes = new Map<Runtime, number>();
  /** These two are by a key's name. */
  readonly #files = new Map<string, number>();
  readonly #sources = new Map<string, KeySource>();

  static async of({ deployments, refs }: Pick<Discovery, "deployments" | "refs">): Promise<OldKeys> {
    const keys = new OldKeys();
    const workspaces = new Map(deployments.map((each) => [each, new Set<string | undefined>()]));
    for (const { claim } of refs) memo(workspaces, claim.deployment, () => new Set()).add(claim.workspace);
    for (const [deployment, shown] of workspaces) {
      for (const workspace of shown.size > 0 ? shown : [undefined]) {
        // A deployment whose own key cannot be worked out is reported for that.
        const engine = await keys.#collect(deployment, workspace).catch(unlessOurs);
        if (engine && !engine.sawWorkspace() && deployment.oldInputs().length === 0) break;
      }
      deployment.close();
    }
    return keys;
  }

  get isEmpty(): boolean {
    return this.#keys.size === 0;
  }

  hasPassphrase(text: string): boolean {
    return this.#keys.has(passphraseId(new Secret(toUtf8(text))));
  }

  /** Whether the run knows an old key of this deployment. */
  areKnownFor({ name }: Deployment): boolean {
    return this.#holders.has(name);
  }

  /** The addresses of a deployment's fallbacks whose keys open no file that was examined, whoever owns that file. */
  async idleFallbacks(deployment: Deployment): Promise<string[]> {
    // A note says what is wrong with a configuration that cannot be evaluated.
    const chains = await deployment
      .keys()
      .then(({ settings }) => chainsOf(settings))
      .catch(unlessOurs);
    const used = [...this.#keys.values()].filter(({ hasOpened }) => hasOpened);
    const isIdle = (method: string): boolean =>
      !used.some(({ names }) => names.get(fallbackName(method))?.has(deployment.name));
    return [...new Set(chains?.fallbacks.map(({ address }) => address))].filter(isIdle);
  }

  tried(): TriedKey[] {
    const all = new Map<string, Set<string>>();
    for (const { names } of this.#keys.values())
      for (const [name, holders] of names) for (const each of holders) memo(all, name, () => new Set()).add(each);
    return Array.from(all, ([name, holders]) => ({
      name,
      source: this.#sources.get(name) as KeySource,
      deployments: [...holders].sort(),
      files: this.#files.get(name) ?? 0,
    }));
  }

  /** `known` is the file as its own keys opened it. Comparing with that spares most derivations and calls to a service. */
  async tryOn(
    file: Envelope,
    owner: string | undefined,
    known: Decrypted | undefined,
    call: TargetCall,
  ): Promise<Openers> {
    const found: OldKey[] = [];
    let [opened, error]: [Decrypted | undefined, TofucryptError | undefined] = [known, undefined];
    for (const key of this.#candidates(file, owner, known)) {
      try {
        const result =
          opened?.key && !key.retired ? await opensToo(key, file, opened, call) : await opens(key, file, call);
        if (!result) continue;
        opened ??= result;
        found.push(Object.assign(key, { hasOpened: true }));
      } catch (thrown) {
        if (!(thrown instanceof TofucryptError)) throw thrown;
        error ??= thrown;
      }
    }
    const sources = found.flatMap(({ names }) => [...names]);
    for (const name of new Set(sources.map(([name]) => name))) this.#files.set(name, (this.#files.get(name) ?? 0) + 1);
    const whose = ([name, holders]: (typeof sources)[number]): string =>
      this.#sources.get(name) !== "flag" && !holders.has(owner ?? ".") ? `${name} of ${[...holders].sort()[0]}` : name;
    return found.length > 0 ? { names: [...new Set(sources.map(whose))], opened } : { names: [], error };
  }

  #candidates({ meta }: Envelope, owner: string | undefined, known: Decrypted | undefined): OldKey[] {
    // If a passphrase has opened the file, no other passphrase can.
    const only = known?.passphrase && passphraseId(known.passphrase);
    const members = claimedGroups(meta).flatMap((group) => group.members.map(({ name }) => name));
    // Asking every deployment's service about every other's key would take a number of calls that grows with the square.
    const mayFit = ({ kind, root }: OldKey): boolean =>
      kind === "passphrase"
        ? !only || root === only
        : !known || kind !== "service" || this.#roots.get(owner ?? "")?.has(root) === true;
    return [...this.#keys.values()].filter(
      (key) => mayFit(key) && (key.retired?.some((name) => members.includes(name)) ?? true),
    );
  }

  async #collect(deployment: Deployment, workspace: string | undefined): Promise<Engine> {
    const engine = await deployment.keys(workspace);
    const { runtime, folder, inputs } = deployment;
    const context = runtime.context(folder.work ?? folder.path);
    const own = await chainsOf(engine.settings);
    const primaries = await Promise.all(own.primaries.map((block) => engine.setup.method(block)));
    const current = new Set([
      ...primaries.map(rootOf),
      ...(await Promise.all(primaries.map(membersOf))).flat().map(passphraseId),
    ]);
    for (const root of current) memo(this.#roots, deployment.name, () => new Set()).add(root);

    const named = (source: KeySource, name: string): string => {
      this.#sources.set(name, source);
      return name;
    };
    const addPassphrase = async (name: string, text: string): Promise<void> => {
      const [bare] = passphraseSettings(text).methods;
      this.#add(name, deployment, { method: await engine.setup.method(bare as PluginBlock), context });
    };
    const add = async (name: string, held: HeldKey, isOld: boolean): Promise<void> => {
      const { passphrase } = providersOf(held.method, "decryption").at(-1) ?? {};
      if (isOld) this.#add(name, deployment, held);
      // A member's passphrase that the present group has too is not an old key.
      const members = (await membersOf(held.method)).filter((each) => !current.has(passphraseId(each)));
      for (const each of [...(isOld && passphrase ? [passphrase] : []), ...members])
        await addPassphrase(name, fromUtf8(each.reveal()));
    };
    const attempt = (name: string, work: () => Promise<unknown>): Promise<unknown> =>
      work().catch((error) => {
        unlessOurs(error);
        this.#holders.add(deployment.name);
        this.gaps.push(gapFor(deployment.name, `has an old key, ${name}, that could not be tried`, error));
      });

    for (const block of own.fallbacks) {
      const name = named("fallback", fallbackName(block.address));
      await attempt(name, async () => add(name, { method: await engine.setup.method(block), context }, true));
    }
    for (const method of primaries) {
      const retired = await providersOf(method, "decryption").at(-1)?.instance.retiredMembers?.();
      if (retired?.length)
        this.#add(
          named("retired-member", `the retired member ${retired.join(" or ")}`),
          deployment,
          { method, context },
          retired,
        );
    }
    for (const { text, flag } of inputs.fromPassphrases ?? []) {
      const name = named("flag", flag.join(" ") || "fromPassphrases");
      await attempt(name, async () => {
        await addPassphrase(name, text);
        for (const block of (await chainsOf(withPassphrase(engine.settings, text))).primaries) {
          const method = await engine.setup.method(block);
          if (kindOf(method) === "passphrase") this.#add(name, deployment, { method, context });
        }
      });
    }
    // A retired key need not be set any more.
    for (const old of deployment.oldInputs().filter(({ failure }) => !failure)) {
      const name = named(old.source, old.name);
      await attempt(name, async () => {
        const earlier = old.deployment.with({ passphrase: undefined, keyName: undefined });
        const chains = await chainsOf((await (old.observed ?? earlier).keys(workspace)).settings);
        const then = runtime.withEnv(earlier.inputs.env).context(context.folder);
        const setup = new Setup(runtime.plugins, then);
        const recipe = await recipeOf(engine, "state");
        const isUnchanged = recipe !== undefined && (await givesSameKey(old, { workspace, target: "state", recipe }));
        for (const block of [...chains.primaries, ...chains.fallbacks]) {
          const method = await setup.method(block);
          // Old inputs may be meant for another deployment's key, or for one member of a group, and leave the rest as it is.
          const isLeft = chains.primaries.includes(block) && (isUnchanged || (!old.variableFlags && !old.observed));
          const isGroup = providersOf(method, "decryption").some(({ instance }) => instance.checkMembers);
          await add(name, { method, context: then }, !current.has(rootOf(method)) || (isLeft && !isGroup));
        }
      });
    }
    return engine;
  }

  #add(name: string, { name: holder, runtime }: Deployment, held: HeldKey, retired?: readonly string[]): void {
    const { method, context } = held;
    const [root, kind] = [rootOf(method), kindOf(method)];
    const isProgram = (providersOf(method, "decryption").at(-1) ?? method).block.type === "external";
    // The same arguments can mean another key in another account, or to another folder's program.
    const place = [memo(this.#runtimes, runtime, () => this.#runtimes.size), isProgram && context.folder, retired];
    const key = memo(this.#keys, kind === "service" ? root + JSON.stringify(place) : root, (): OldKey => {
      return { root, kind, retired, uses: new Map(), names: new Map(), verdicts: new Map(), hasOpened: false };
    });
    memo(key.uses, [method, ...providersOf(method, "decryption")].map(argumentsOf).join(), () => held);
    memo(key.names, name, () => new Set()).add(holder);
    memo(this.#roots, holder, () => new Set()).add(root);
    this.#holders.add(holder);
  }
}

async function opens({ uses }: OldKey, file: Envelope, call: TargetCall): Promise<Decrypted | undefined> {
  for (const held of uses.values()) {
    const opened = await openWithKey(held, file, call);
    if (opened) return { ...opened, workspace: undefined };
  }
  return undefined;
}

/** Whether an old key leads to the data key that has opened the file already. */
async function opensToo(
  key: OldKey,
  file: Envelope,
  known: Decrypted,
  call: TargetCall,
): Promise<Decrypted | undefined> {
  const ask = async (): Promise<boolean> => {
    for (const held of key.uses.values()) if (await leadsTo(known.key as Secret, held, file, call)) return true;
    return false;
  };
  const { type = "", id, version } = known.keyName ?? {};
  // A service names its key, so one answer holds for all the files under it.
  const isNamed =
    key.kind === "service" && !known.group && type !== "external" && !/^(key_provider|method)\./.test(id ?? "");
  if (known.passphrase && key.kind === "passphrase")
    return passphraseId(known.passphrase) === key.root ? known : undefined;
  return (await (isNamed ? memo(key.verdicts, `${id} ${version}`, ask) : ask())) ? known : undefined;
}

function fallbackName(method: string): string {
  return `the fallback ${method}`;
}

/** The methods that encrypt, of both targets. */
async function chainsOf(settings: Settings): Promise<Record<"primaries" | "fallbacks", PluginBlock[]>> {
  const chains = [await settings.target("state"), await settings.target("plan")].map((target) => target?.methods ?? []);
  const [first, all] = [chains.flatMap((chain) => chain.slice(0, 1)), chains.flat()];
  const encrypting = [...new Set(all)].filter((method) => !isUnencrypted(method));
  return {
    primaries: encrypting.filter((method) => first.includes(method)),
    fallbacks: encrypting.filter((method) => !first.includes(method)),
  };
}

async function membersOf(method: MethodNode): Promise<Secret[]> {
  return (await providersOf(method, "decryption").at(-1)?.instance.passphrases?.()) ?? [];
}

function kindOf(method: MethodNode): OldKey["kind"] {
  const root = providersOf(method, "decryption").at(-1);
  return root?.passphrase
    ? "passphrase"
    : (root ?? method).keys?.decryption instanceof Secret
      ? "written out"
      : "service";
}

/** Equal for two keys that start from the same secret or the same arguments. It holds that secret, so it stays in memory. */
function rootOf(method: MethodNode): string {
  const root = providersOf(method, "decryption").at(-1);
  const written = (root ?? method).keys?.decryption;
  if (root?.passphrase) return passphraseId(root.passphrase);
  return written instanceof Secret ? `key ${encodeBase64(written.reveal())}` : argumentsOf(root ?? method);
}

function passphraseId(passphrase: Secret): string {
  return `passphrase ${encodeBase64(passphrase.reveal())}`;
}

function argumentsOf({ block, decisive }: Pick<MethodNode, "block" | "decisive">): string {
  const set = decisive.flatMap(({ name, value }) => (value === undefined ? [] : JSON.stringify([name, value])));
  return [block.type, ...set.sort()].join();
}

function unlessOurs(error: unknown): undefined {
  if (error instanceof TofucryptError) return undefined;
  throw error;
}
