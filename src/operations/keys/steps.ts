import { basename, relative, resolve, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { ALIAS, type DeclaredPlugin } from "../../config/encryption-block.ts";
import { addressOf, argumentOf, PLAINTEXT, type RingKey } from "../../config/key-ring.ts";
import { hclLiteral } from "../../config/literal.ts";
import { refusal, type TofucryptError, usageError } from "../../core/errors.ts";
import { realPath } from "../../core/paths.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { listed } from "../../deployments/deployments.ts";
import { calls, type Expression, nodesOf, parseExpression, references, where } from "../../hcl/index.ts";
import {
  chainOf,
  declareVariable,
  freeMethod,
  type Home,
  isPlaintext,
  OWN_TARGETS,
  ownKeys,
  plaintextMethod,
  setChain,
  targetsOf,
} from "./home.ts";
import { declareKey, groupCommand, type NewKey } from "./new-key.ts";

// What each step does to the `state` and `plan` of one block. A target with no block counts as plaintext.

/** The key becomes the last fallback. Without `key`, the block must have it already. */
export async function addKey(home: Home, name: string, key: NewKey | undefined): Promise<void> {
  if (name === PLAINTEXT)
    return allowPlaintext(home, (chain, method) => (chain.includes(method) ? chain : [...chain, method]));
  if (!key) {
    if (ownKeys(home).some((own) => own.name === name)) return;
    throw usageError(
      `${listed(home.deployments)}: there is no key ${name} yet`,
      "say what kind of key it is with --key-provider",
    );
  }
  const chains = OWN_TARGETS.map((target) => [target, chainOf(home, target) ?? [plaintextMethod(home)]] as const);
  const method = await methodFor(home, key);
  for (const [target, chain] of chains) if (!chain.includes(method)) setChain(home, target, [...chain, method]);
  // Whoever reads other states with the module's own keys will need this one too, also for states that we do not see.
  const remote = chainOf(home, "remote:") ?? [];
  const address = `key_provider.${key.type}.${name}`;
  const isOwn = (each: string): boolean => !isPlaintext(each) && ownKeys(home).some((own) => own.method === each);
  if (
    remote.some(isOwn) &&
    !remote.some((each) => each === method || home.ring.keys.get(each)?.metaKeys.includes(address))
  )
    setChain(home, "remote:", [...remote, method]);
}

/** The key becomes the primary, and the others keep their order. */
export function useKey(home: Home, name: string): void {
  const first = (chain: readonly string[], method: string): string[] => [
    method,
    ...chain.filter((each) => each !== method),
  ];
  if (name === PLAINTEXT) {
    allowPlaintext(home, first);
    return;
  }
  if (!ownKeys(home).some((own) => own.name === name)) throw unknownKey(name, [home]);
  for (const target of OWN_TARGETS) {
    const chain = chainOf(home, target) ?? [];
    const method = chain.find((each) => home.ring.keys.get(each)?.name === name);
    if (method) setChain(home, target, first(chain, method));
  }
}

/** The key leaves `state` and `plan`. Its declaration stays until `dropUnused`, since a reader may need it. */
export function removeKey(home: Home, name: string): void {
  const isKey = (method: string | undefined): boolean =>
    (method ? home.ring.keys.get(method)?.name : PLAINTEXT) === name;
  for (const target of OWN_TARGETS) {
    const chain = chainOf(home, target);
    if (!chain && target === "plan") continue;
    if (isKey(chain?.[0])) {
      const other = chain?.map((method) => home.ring.keys.get(method)?.name).find((each) => each !== name);
      throw refusal(
        `${listed(home.deployments)}: ${name} is the ${other ? "primary" : "only"} key of ${target}`,
        other
          ? `run \`tofucrypt key use ${other}\` first`
          : "add another with `tofucrypt key add`, and use that one first",
      );
    }
    if (chain)
      setChain(
        home,
        target,
        chain.filter((method) => !isKey(method)),
      );
    if (name === PLAINTEXT && !home.ring.enforced.includes(target)) home.change.enforced = true;
  }
}

/** Removes the declarations that only that key had. A block that encrypts nothing any more goes as a whole. */
export function dropUnused(home: Home, name: string): DeclaredPlugin[] {
  const { ring, change } = home;
  const inUse = (): string[] => targetsOf(home).flatMap((target) => chainOf(home, target) ?? []);
  const before = [...ring.chains.values()].flat();
  const hasKey = [...ring.keys.values()].some((key) => key.name === name);
  const isOver = (hasKey || change.chains.size > 0) && inUse().every(isPlaintext) && name !== PLAINTEXT;
  if (isOver) for (const target of targetsOf(home)) setChain(home, target, []);
  const goes = ({ name: own, method }: RingKey): boolean =>
    !inUse().includes(method) && (own === name || before.includes(method) || (isOver && own === PLAINTEXT));
  const keys = [...ring.keys.values()];
  const needed = keys.filter((key) => !goes(key)).flatMap(({ providers }) => providers);
  const named = [...ring.plugins.values()].filter((plugin) => plugin.kind === "key_provider" && plugin.name === name);
  const all = new Set([...keys.filter(goes).flatMap(({ declared, providers }) => [declared, ...providers]), ...named]);
  const gone = [...all].filter((plugin) => !needed.includes(plugin));
  for (const plugin of gone) change.removed.add(addressOf(plugin));
  return gone;
}

export function unknownKey(name: string, homes: readonly Home[]): TofucryptError {
  const names = new Set(homes.flatMap(ownKeys).map((key) => key.name));
  return usageError(
    `${listed(homes.flatMap(({ deployments }) => deployments))}: there is no key ${name}`,
    `the keys there are: ${[...names].join(", ") || PLAINTEXT}. \`tofucrypt key add\` adds one`,
  );
}

function allowPlaintext(home: Home, arrange: (chain: readonly string[], method: string) => readonly string[]): void {
  for (const target of OWN_TARGETS) {
    const chain = chainOf(home, target);
    if (chain) setChain(home, target, arrange(chain, chain.find(isPlaintext) ?? plaintextMethod(home)));
  }
  if (home.ring.enforced.length > 0) home.change.enforced = false;
}

/** Declares the key, unless the block has this very key already. */
export async function methodFor(home: Home, key: NewKey): Promise<string> {
  const { ring, change } = home;
  const existing = [...ring.keys.values()].find(({ name }) => name === key.name);
  const provider = [...ring.plugins.values()].find(({ kind, name }) => kind === "key_provider" && name === key.name);
  const taken = provider ?? existing?.declared;
  if (taken) {
    if (existing && provider?.type === key.type && isSameKey(provider, key)) return existing.method;
    throw refusal(`${where(taken.at)}: the name ${key.name} is taken by another key`, "choose another name");
  }
  const twin = [...ring.plugins.values()].find(
    (each) => key.values.passphrase && hasArguments(each, { passphrase: key.values.passphrase }),
  );
  // A key with an alias is a copy of another module's, which may well have this passphrase.
  if (twin && !key.values[ALIAS])
    throw refusal(
      `${where(twin.at)}: the key ${twin.name} takes its passphrase from ${key.values.passphrase} already`,
      "name another variable with --set passphrase=var.NAME",
    );
  for (const variable of key.variables) {
    const lacking: Deployment[] = [];
    for (const each of home.deployments)
      if (!(await each.folder.module()).variables.has(variable.name)) lacking.push(each);
    if (lacking.length === home.deployments.length) change.variables.set(variable.name, variable);
    else if (lacking.length > 0)
      throw refusal(
        `${listed(lacking)}: var.${variable.name} is not declared here, but is in other modules with the same encryption block`,
        "use a variable that all of them declare, or a new one, which this command declares",
      );
  }
  const command = key.groupFile && groupCommand(await groupFileFor(home, key.name, key.groupFile));
  return declareKey(change, { ...key, values: { ...command, ...key.values } }, freeMethod(home, key.name));
}

/** An expression for the path by which the `tofu` of each of its modules finds a group's file. */
export async function groupFileFor(home: Home, name: string, file: string): Promise<string> {
  const paths = new Set<string>();
  for (const { folder, site, inputs } of home.deployments) {
    const path = realPath(resolve(site.folder, file));
    if (inputs.declared?.unit) {
      const description = `The file of the key group "${name}". Terragrunt sets it.`;
      const reference = await declareVariable(home, {
        name: `${name.replaceAll("-", "_")}_file`,
        description,
        type: "string",
      });
      home.paths.set(reference.slice("var.".length), path);
      return reference;
    }
    const from = relative(folder.path, path).replaceAll(sep, "/");
    paths.add(from.startsWith("-") ? `./${from}` : from);
  }
  if (paths.size === 1) return hclLiteral([...paths][0]);
  throw refusal(
    `${listed(home.deployments)} share one encryption block, and reach the group's file by different paths`,
    "give the path in a variable: --key-provider external --set command=var.NAME",
  );
}

function isSameKey(provider: DeclaredPlugin, { values, groupFile }: NewKey): boolean {
  if (!groupFile) return hasArguments(provider, values);
  const command = argumentOf(provider, "command")?.expression;
  // Terragrunt gives the path in a variable.
  const [, word, file = groupFile] = command ? literalsOf(command) : [];
  return word === "key-group" && basename(file) === basename(groupFile);
}

/** Whether it has these arguments, in whichever syntax. */
function hasArguments(provider: DeclaredPlugin, values: NewKey["values"]): boolean {
  const meaning = (expression: Expression | undefined): unknown =>
    expression && [
      references(expression).map(({ root, path }) => [root, path]),
      calls(expression),
      literalsOf(expression),
    ];
  return Object.entries(values).every(([name, text]) =>
    isDeepStrictEqual(meaning(argumentOf(provider, name)?.expression), meaning(parseExpression({ name, text }))),
  );
}

/** In either syntax. A JSON string that is a template has its parts among the nodes. */
function literalsOf(expression: Expression): string[] {
  return nodesOf(expression).flatMap((node) =>
    node.kind === "keyword" ? node.name : node.kind === "string" || node.kind === "number" ? node.text : [],
  );
}
