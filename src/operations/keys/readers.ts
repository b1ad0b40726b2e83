import { basename, relative, resolve, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { ALIAS, type DeclaredPlugin } from "../../config/encryption-block.ts";
import { argumentOf, type KeyRing, PLAINTEXT, type RingKey, ringOf } from "../../config/key-ring.ts";
import { hclLiteral } from "../../config/literal.ts";
import { holdsSecret } from "../../config/secret-text.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Concern, Subject } from "../../core/findings.ts";
import { memo, once } from "../../core/memo.ts";
import { factsOf, realPath } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import type { TargetName } from "../../core/settings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { listed } from "../../deployments/deployments.ts";
import { commandsOf, KeyRecipe } from "../../deployments/key-recipe.ts";
import { providersOf } from "../../engine/setup.ts";
import { recognise } from "../../format/recognise.ts";
import { type Attribute, calls, references } from "../../hcl/index.ts";
import { isBlock, writtenText } from "../../hcl/syntax/editor.ts";
import { nameOfReader, type Reader } from "../../inventory/owning/readers.ts";
import type { Draft } from "./draft.ts";
import {
  chainOf,
  declareVariable,
  freeMethod,
  freeName,
  type Home,
  isEditable,
  isPlaintext,
  ownKeys,
  plaintextMethod,
  setChain,
  targetsOf,
} from "./home.ts";
import { declareKey, groupCommand, variableFor } from "./new-key.ts";
import { groupFileFor } from "./steps.ts";
import { type Link, type Survey, stateOf } from "./survey.ts";

// What each step does to `remote_state_data_sources`. A reader has every key that its state's owner has, so it opens
// that state whichever commit wrote it last. Where it has the same key itself, it uses its own method. Otherwise it
// gets a copy under another name, whose alias is the name in the state.

export type Raised = readonly [Concern, Subject | undefined];

/** A key in one workspace of a deployment. */
interface Held {
  readonly key: RingKey;
  readonly deployment: Deployment;
  readonly workspace: string | undefined;
  /** Undefined where a variable of it is not set here. */
  readonly recipe: KeyRecipe | undefined;
  /** The words of its program. */
  readonly command: readonly string[];
}

interface Pair {
  readonly reader: Reader;
  readonly theirs: Held;
}

/** The readers of the run's states can read plaintext. */
export function allowPlaintext({ links }: Survey): void {
  for (const { reader, home, owner } of links) {
    const target = home && servingTarget(home, reader);
    const chain = home && target && chainOf(home, target);
    if (owner && chain && !chain.some(isPlaintext)) setChain(home, target, [...chain, plaintextMethod(home)]);
  }
}

/** Gives the key to the readers of the run's states. `draft` has it in their owners' blocks. */
export async function giveKey(
  survey: Survey,
  draft: Draft,
  name: string,
  compat: boolean | undefined,
): Promise<Raised[]> {
  // The deployments of one home have one block, so one method must serve a data source in all of them.
  const groups = new Map<Home, Map<string, Pair[]>>();
  for (const { reader, home, owner } of survey.links) {
    const deployment = owner && draft.revise(owner.ref.claim.deployment);
    const key = deployment && stateKeys(await ringIn(deployment)).find((each) => each.name === name);
    if (!home || !key) continue;
    const theirs = await held(key, deployment, owner.ref.claim.workspace);
    memo(
      memo(groups, home, () => new Map()),
      JSON.stringify([reader.target, key.metaKeys]),
      (): Pair[] => [],
    ).push({ reader, theirs });
  }
  const raised: Raised[] = [];
  for (const [home, byTarget] of groups) {
    const copies = new Map<string, Held[]>();
    for (const pairs of byTarget.values()) {
      const [{ reader, theirs }] = pairs as [Pair];
      const { keys } = await ringIn(draft.revise(reader.deployment));
      const serving = servingTarget(home, reader);
      const namesakes = [...keys.values()].filter(({ metaKeys }) => isDeepStrictEqual(metaKeys, theirs.key.metaKeys));
      const chain = chainOf(home, serving) ?? [];
      const fitting: string[] = [];
      for (const key of namesakes) if (await serves(key, pairs, draft, chain)) fitting.push(key.method);
      if (fitting.some((method) => chain.includes(method))) continue;
      const owners = pairs.map((pair) => pair.theirs);
      const [copied] = [...copies].find(([, some]) => [...some, ...owners].every((each) => isSame(each, theirs))) ?? [];
      const method = fitting[0] ?? copied ?? (await copyOf(home, owners, compat));
      if (!method) {
        const message = `${nameOfReader(reader)} needs the key ${name}, whose blocks are too involved to copy`;
        raised.push([
          { code: "not-covered", message, hint: "give it that key by hand: docs/fleets.md#readers-of-a-state" },
          { location: reader.state },
        ]);
        continue;
      }
      if (!fitting[0]) copies.set(method, owners);
      // OpenTofu refuses two methods with one metadata name in a chain, and other data sources may need the first.
      const rest = chain.filter((each) => !namesakes.some((key) => key.method === each));
      const target = fitting[0] && rest.length === chain.length ? serving : reader.target;
      if (chain.length === 0 && mayMeetPlaintext(survey, home, target)) rest.push(plaintextMethod(home));
      setChain(home, target, [...rest, method]);
    }
  }
  return raised;
}

/** A data source with no block reads plaintext. Its first block must go on allowing that, unless no state needs it. */
function mayMeetPlaintext({ links, states, unchecked }: Survey, home: Home, target: TargetName): boolean {
  const isDefault = target === "remote:";
  const mayBePlaintext = ({ owner }: Link): boolean => {
    const found = owner && states.get(owner.ref);
    return !owner || (found && !found.meta) || (chainOf(owner.home, "state")?.some(isPlaintext) ?? true);
  };
  const served = links.filter((link) => link.home === home && (isDefault || link.reader.target === target));
  return (isDefault && unchecked.length > 0) || served.some(mayBePlaintext);
}

/** The readers that have no method for the key that their states are about to get. It needs no variable of theirs. */
export function lackingKey({ links }: Survey, name: string): Link[] {
  return links.filter(({ reader, home, owner }) => {
    const key = owner && stateKeys(owner.home.ring).find((each) => each.name === name);
    if (!key || name === PLAINTEXT) return false;
    const chain = (home && chainOf(home, servingTarget(home, reader))) ?? [];
    return !chain.some((method) => isDeepStrictEqual(home?.ring.keys.get(method)?.metaKeys, key.metaKeys));
  });
}

/** Takes the key from each reader that no longer needs it. Returns the others, each with the method that it keeps. */
export async function takeKey(survey: Survey, name: string, call: Call): Promise<[Link, RingKey][]> {
  const { homes, owners, links } = survey;
  const removed = owners.flatMap(ownKeys).filter((key) => key.name === name);
  const needs = needsOf(survey, name, call);
  // Such a data source may read any state. In the run's own modules, the audit stops the step for it.
  const isUnchecked = ({ deployments }: Home): boolean =>
    survey.unchecked.some(({ deployment }) => deployments.some((each) => each.isSameAs(deployment)));
  const kept: [Link, RingKey][] = [];
  const byHome = new Map<Home | undefined, Link[]>();
  for (const link of links) memo(byHome, link.home, () => []).push(link);
  for (const home of homes.all) {
    const isCopy = (key: RingKey): boolean =>
      !ownKeys(home).includes(key) &&
      Boolean(key.providers[0]?.alias) &&
      (key.name.endsWith(`_${name}`) || removed.some(({ metaKeys }) => isDeepStrictEqual(metaKeys, key.metaKeys)));
    const served = (byHome.get(home) ?? []).map((link) => [link, servingTarget(home, link.reader)] as const);
    for (const target of targetsOf(home).filter((each) => each.startsWith("remote:"))) {
      const own = served.flatMap(([link, serving]) => (serving === target ? link : []));
      if (!owners.includes(home) && (isUnchecked(home) || !own.some(({ owner }) => owner))) continue;
      for (const key of chainOf(home, target)?.flatMap((method) => home.ring.keys.get(method) ?? []) ?? []) {
        if (key.name !== name && !isCopy(key)) continue;
        const before = kept.length;
        for (const link of own) if (await needs(link, key)) kept.push([link, key]);
        if (kept.length === before)
          setChain(
            home,
            target,
            (chainOf(home, target) ?? []).filter((method) => method !== key.method),
          );
      }
    }
    // A data source that is left with the default's keys needs no block of its own.
    for (const [target, chain] of home.change.chains)
      if (/^remote:./.test(target) && isDeepStrictEqual(chain, chainOf(home, "remote:"))) setChain(home, target, []);
  }
  return kept;
}

/** Tells whether a reader's state is under that key, or its owner may yet write it so. In doubt, it is. */
function needsOf({ homes }: Survey, name: string, call: Call): (link: Link, key: RingKey) => Promise<boolean> {
  const workspaces = new Map<string, Promise<Map<string, Deployment>>>();
  const ownersOutside = (workspace: string): Promise<Map<string, Deployment>> =>
    memo(workspaces, workspace, async () => {
      const states = (await homes.outside()).flatMap((each) => [stateOf(each), stateOf(each, workspace)]);
      const refs = await Promise.all(states.map((state) => state.catch(() => [])));
      return new Map(refs.flat().map(({ label, claim }) => [label, claim.deployment]));
    });
  return async ({ reader, owner }, { name: own, method, metaKeys }) => {
    const has = (ring: KeyRing, chain: readonly string[] | undefined): boolean =>
      isPlaintext(method)
        ? (chain?.some(isPlaintext) ?? true)
        : (chain ?? []).some((each) => isDeepStrictEqual(ring.keys.get(each)?.metaKeys, metaKeys));
    if (owner) {
      const { ring, place } = owner.home;
      return has(ring, isEditable(place) ? chainOf(owner.home, "state") : ring.chains.get("state"));
    }
    try {
      const outside = (await ownersOutside(reader.workspace)).get(reader.state);
      // Another repository may be about to use the key that this is a copy of, so only its own name removes it.
      if (!outside && own !== name) return true;
      const ring = outside && (await ringIn(outside));
      if (ring && has(ring, ring.chains.get("state"))) return true;
      const bytes = await reader.read(call);
      const file = bytes && recognise(bytes);
      if (file?.kind !== "envelope") return !file || isPlaintext(method);
      return !isPlaintext(method) && metaKeys.every((each) => file.meta.has(each));
    } catch (error) {
      if (error instanceof TofucryptError) return true;
      throw error;
    }
  };
}

export function servingTarget(home: Home, { target }: Reader): TargetName {
  return chainOf(home, target) ? target : "remote:";
}

const rings = new WeakMap<Deployment, () => Promise<KeyRing>>();

export function ringIn(deployment: Deployment): Promise<KeyRing> {
  return memo(rings, deployment, () => once(async () => ringOf(await deployment.root.encryptionBodies())))();
}

function stateKeys({ chains, keys }: KeyRing): RingKey[] {
  return (chains.get("state") ?? []).flatMap((method) => keys.get(method) ?? []);
}

export async function held(key: RingKey, deployment: Deployment, workspace: string | undefined): Promise<Held> {
  try {
    const { settings, setup } = await deployment.keys(workspace);
    const block = settings.methods.find(({ address }) => address === key.method);
    const node = block && (await setup.method(block));
    const command = node ? providersOf(node, "encryption").flatMap(commandsOf) : [];
    return { key, deployment, workspace, recipe: node && new KeyRecipe(node, []), command };
  } catch (error) {
    if (error instanceof TofucryptError) return { key, deployment, workspace, recipe: undefined, command: [] };
    throw error;
  }
}

/** Whether one of the reader's keys is the owner's in every pair. */
async function serves(key: RingKey, pairs: readonly Pair[], draft: Draft, chain: readonly string[]): Promise<boolean> {
  for (const { reader, theirs } of pairs) {
    const deployment = draft.revise(reader.deployment);
    const ours = await held(key, deployment, reader.workspace);
    const isOwn = stateKeys(await ringIn(deployment)).some(({ method }) => method === key.method);
    // A copy is right once its variables are, and `key use` says if they are not.
    const isCopy = chain.includes(key.method) && !isOwn && (!theirs.recipe || ours.recipe?.variables.length !== 0);
    if (!isCopy && !isSame(ours, theirs)) return false;
  }
  return true;
}

/** Two keys whose variables are not set yet count as one if they are written alike. `key use` proves it. */
function isSame(a: Held, b: Held): boolean {
  if (!isDeepStrictEqual(a.key.metaKeys, b.key.metaKeys)) return false;
  if (!a.recipe && !b.recipe) return isDeepStrictEqual(textsOf(a.key), textsOf(b.key));
  if (a.recipe?.runsPrograms && !isDeepStrictEqual(absoluteWords(a), absoluteWords(b))) return false;
  return Boolean(a.recipe && b.recipe && (a.recipe.group ? b.recipe.group : a.recipe.equals(b.recipe)));
}

function textsOf({ providers }: RingKey): string[] {
  const attributes = providers.flatMap(({ bodies }) => bodies).flatMap((body) => body.everyAttribute());
  return attributes.map((each) => `${each.name} ${each.span ? writtenText(each) : each.at.source.name}`).sort();
}

/** Its command, with the absolute path for each word that names a file from the module's folder. */
function absoluteWords({ command, deployment: { folder }, recipe }: Held): string[] {
  return command.map((word, i) => {
    const path = resolve(folder.path, word);
    const isFile = (recipe?.group && i === 2) || ((i > 0 || word.includes("/")) && factsOf(path)?.kind === "file");
    return isFile ? realPath(path) : word;
  });
}

/** Declares the owners' key in a reader's block. What is secret, or differs between them, comes from a variable. */
async function copyOf(home: Home, owners: readonly Held[], compat: boolean | undefined): Promise<string | undefined> {
  const [first] = owners as [Held];
  const { declared, providers, metaKeys } = first.key;
  const [provider, chained] = providers;
  const itemsOf = ({ bodies }: DeclaredPlugin) => bodies.flatMap((body) => body.items?.() ?? body.everyAttribute());
  if (!provider || chained || declared.type !== "aes_gcm" || itemsOf(provider).some(isBlock)) return undefined;
  const aad = argumentOf(declared, "aad");
  if (aad && !constantText(aad)) return undefined;

  const whose = basename(first.deployment.folder.path).replace(/\W/g, "_").replace(/^\d/, "_$&");
  const isTaken = (each: string): boolean =>
    [...home.ring.plugins.keys(), ...home.change.added.keys()].some((address) =>
      address.endsWith(`.${each}_${provider.name}`),
    );
  const name = `${freeName(whose, isTaken)}_${provider.name}`;
  const { arguments: schema } = (await first.deployment.runtime.plugins.keyProviders.get(provider.type)?.()) ?? {};
  const values: Record<string, string> = {};
  for (const { name: argument } of itemsOf(provider) as Attribute[]) {
    if (argument === ALIAS) continue;
    const texts = new Set(
      owners.map(({ key }) => constantText(argumentOf(key.providers[0] as DeclaredPlugin, argument))),
    );
    const constant = texts.size === 1 && !holdsSecret(argument, [...texts][0] ?? "") ? [...texts][0] : undefined;
    const description = `The ${argument} of the key "${provider.name}", as it is in ${listed(owners.map(nameOf))}.`;
    const variable = variableFor(
      `${name.replaceAll("-", "_")}_${argument}`,
      description,
      argument,
      schema?.[argument],
      compat,
    );
    values[argument] =
      (argument === "command" ? await commandFor(home, name, owners, constant) : constant) ??
      (await declareVariable(home, variable));
  }
  values[ALIAS] = hclLiteral(metaKeys[0]);
  const method = declareKey(home.change, { type: provider.type, name, values }, freeMethod(home, name));
  if (aad) home.change.added.set(method, { ...home.change.added.get(method), aad: constantText(aad) as string });
  return method;
}

function nameOf({ deployment: { name }, workspace, recipe }: Held): { name: string } {
  return { name: recipe?.usesWorkspace ? `${name} (workspace ${workspace})` : name };
}

/** A program runs in its module's folder, so the paths in its command change. */
async function commandFor(
  home: Home,
  name: string,
  owners: readonly Held[],
  constant: string | undefined,
): Promise<string | undefined> {
  const [first] = owners as [Held];
  const words = absoluteWords(first);
  if (!first.recipe || !owners.every((each) => isSame(each, first))) return undefined;
  if (first.recipe.group) return groupCommand(await groupFileFor(home, name, words[2] as string)).command;
  if (!constant || isDeepStrictEqual(words, first.command)) return constant;
  const folders = new Set(home.deployments.map(({ folder }) => (folder.layers ? undefined : folder.path)));
  const [from] = folders;
  const moved = (word: string, i: number): string =>
    word === first.command[i] ? word : `./${relative(from as string, word).replaceAll(sep, "/")}`;
  return from && folders.size === 1 ? hclLiteral(words.map(moved)) : undefined;
}

/** Its text on one line, if it means the same in any module. */
function constantText(attribute: Attribute | undefined): string | undefined {
  if (!attribute || references(attribute.expression).length + calls(attribute.expression).length > 0) return undefined;
  const { expression, span } = attribute;
  const text = span
    ? writtenText(attribute)
    : expression.kind === "json-string"
      ? hclLiteral(expression.text)
      : expression.kind === "number"
        ? expression.text
        : undefined;
  return text?.includes("\n") ? undefined : text;
}
