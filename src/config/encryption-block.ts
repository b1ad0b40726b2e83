import type { TargetName } from "../core/settings.ts";
import { type Attribute, type Block, type Body, errorAt, limitAt, type Position, references } from "../hcl/index.ts";
import { constantBoolean, constantString } from "./decode.ts";
import { atMostOne, duplicate, ofType } from "./module.ts";

/** The `encryption` block as written, merged with its overrides, and not yet evaluated. */
export interface EncryptionBlock {
  /** No body went into it. */
  readonly absent: boolean;
  /** Key providers and methods by address. */
  readonly plugins: ReadonlyMap<string, DeclaredPlugin>;
  /** `remote:` with no name is the default for remote states. */
  readonly targets: ReadonlyMap<TargetName, DeclaredTarget>;
}

export interface DeclaredPlugin {
  readonly kind: "key_provider" | "method";
  readonly type: string;
  readonly name: string;
  readonly at: Position;
  readonly alias: string | undefined;
  /** The declaration, then its overrides. They merge argument by argument. */
  readonly bodies: readonly Body[];
}

export interface DeclaredTarget {
  readonly at: Position;
  readonly enforced: boolean;
  readonly method: Attribute | undefined;
  readonly fallback: DeclaredTarget | undefined;
}

/** Each is looked up among all the others, and a chain of them is followed by recursion. */
const MAX_PLUGINS = 1000;

export const ALIAS = "encrypted_metadata_alias";
const BLOCKS = { key_provider: 2, method: 2, state: 0, plan: 0, remote_state_data_sources: 0 };

/** Merges bodies in order: the ordinary files' block, the override files', then TF_ENCRYPTION. */
export function mergeEncryption(bodies: readonly Pick<Body, "content">[]): EncryptionBlock {
  const plugins = new Map<string, DeclaredPlugin>();
  const targets = new Map<TargetName, DeclaredTarget>();
  for (const body of bodies) {
    const { blocks } = body.content({ blocks: BLOCKS });
    for (const [address, plugin] of readPlugins(blocks)) {
      // The first alias stays, even when it is unset: OpenTofu drops an overriding one (env-merges-attribute).
      const base = plugins.get(address);
      plugins.set(address, base ? { ...base, bodies: [...base.bodies, ...plugin.bodies] } : plugin);
    }
    for (const [name, target] of readTargets(blocks)) {
      // An override always replaces the method, even with none (env-enforced-in-code is the order that works).
      const base = targets.get(name);
      const enforced = target.enforced || base?.enforced === true;
      targets.set(name, { ...target, enforced, fallback: target.fallback ?? base?.fallback });
    }
  }
  return { absent: bodies.length === 0, plugins, targets };
}

/** Whether it has a target, and declares every method and key provider that it names. */
export function standsAlone({ plugins, targets }: EncryptionBlock): boolean {
  const methodsOf = (target: DeclaredTarget | undefined): (Attribute | undefined)[] =>
    target ? [target.method, ...methodsOf(target.fallback)] : [];
  const keys = [...plugins.values()]
    .flatMap(({ bodies }) => bodies)
    .flatMap((body) => [...body.content({ attributes: ["keys", "chain"], partial: true }).attributes.values()]);
  const named = [...[...targets.values()].flatMap(methodsOf), ...keys]
    .flatMap((attribute) => (attribute ? references(attribute.expression) : []))
    .filter(({ root, path }) => (root === "method" || root === "key_provider") && path.length >= 2);
  return targets.size > 0 && named.every(({ root, path }) => plugins.has(`${root}.${path[0]?.name}.${path[1]?.name}`));
}

function readPlugins(blocks: readonly Block[]): Map<string, DeclaredPlugin> {
  const plugins = new Map<string, DeclaredPlugin>();
  for (const { type: kind, labels, body, at } of blocks) {
    if (kind !== "key_provider" && kind !== "method") continue;
    const [type = "", name = ""] = labels;
    if (!labels.every((label) => /^[\w-]+$/.test(label))) {
      throw errorAt(at, `invalid ${kind} name`, "use only letters, digits, underscores and hyphens");
    }
    if (plugins.size === MAX_PLUGINS) {
      throw limitAt(at, `the block has more than the limit of ${MAX_PLUGINS} key providers and methods`);
    }
    const address = `${kind}.${type}.${name}`;
    const earlier = plugins.get(address);
    if (earlier) throw duplicate(address, at, earlier.at);
    const alias = body.content({ attributes: [ALIAS], partial: true }).attributes.get(ALIAS);
    plugins.set(address, { kind, type, name, at, alias: alias && constantString(alias), bodies: [body] });
  }
  return plugins;
}

function readTargets(blocks: readonly Block[]): Map<TargetName, DeclaredTarget> {
  const targets = new Map<TargetName, DeclaredTarget>();
  for (const name of ["state", "plan"] as const) {
    const block = atMostOne(ofType(blocks, name), `${name} block`);
    if (block) targets.set(name, readTarget(block, ["method", "enforced"]));
  }
  const remote = atMostOne(ofType(blocks, "remote_state_data_sources"), "remote_state_data_sources block");
  for (const block of remote?.body.content({ blocks: { default: 0, remote_state_data_source: 1 } }).blocks ?? []) {
    const name: TargetName = `remote:${block.labels[0] ?? ""}`;
    const earlier = targets.get(name);
    if (earlier) throw duplicate(`${block.type} block`, block.at, earlier.at);
    targets.set(name, readTarget(block, ["method"]));
  }
  return targets;
}

function readTarget({ body, at }: Block, allowed: readonly string[]): DeclaredTarget {
  const { attributes, blocks } = body.content({ attributes: allowed, blocks: { fallback: 0 } });
  const enforced = attributes.get("enforced");
  const fallback = atMostOne(blocks, "fallback block (a second one goes inside the first)");
  return {
    at,
    enforced: enforced ? constantBoolean(enforced) : false,
    method: attributes.get("method"),
    fallback: fallback && readTarget(fallback, ["method"]),
  };
}
