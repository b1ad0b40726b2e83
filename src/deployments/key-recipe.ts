import { isDeepStrictEqual } from "node:util";
import { hasCode, type TofucryptError } from "../core/errors.ts";
import { memo } from "../core/memo.ts";
import type { KeyProvider } from "../core/plugins.ts";
import { Secret } from "../core/secret.ts";
import { isUnencrypted, type TargetName, type Traits } from "../core/settings.ts";
import type { Engine } from "../engine/engine.ts";
import { type MethodNode, type ProviderNode, providersOf } from "../engine/setup.ts";
import type { Deployment } from "./deployment.ts";

/** An argument that decides a key, and what its value is made from. */
export interface Ingredient extends Pick<Traits, "writtenIn" | "files"> {
  /** Such as "passphrase". */
  readonly argument: string;
  /** The address of its key provider or method. */
  readonly block: string;
  /** The file that sets the argument, or TF_ENCRYPTION. */
  readonly source: string | undefined;
  readonly variables: readonly string[];
  /** It is the secret itself: a passphrase, or a key that is written out. */
  readonly isSecret?: boolean;
}

/** What a target's primary key is made from. Two can be compared without making a key or contacting a service. */
export class KeyRecipe {
  /** The address of its method. */
  readonly method: string;
  readonly ingredients: readonly Ingredient[];
  /** The names under which its providers store their metadata. */
  readonly metaKeys: readonly string[];
  /** Their addresses, nearest first. */
  readonly providers: readonly string[];
  /** Nothing but its arguments decides it: no program, no service and no account. */
  readonly isSelfContained: boolean;
  readonly runsPrograms: boolean;
  /** The passphrase that it is stretched from. */
  readonly passphrase: Secret | undefined;
  /** Its key group, if it has one. */
  readonly group: KeyProvider | undefined;
  /** For a key group: the first word of its command, by which `tofu` starts tofucrypt. */
  readonly groupProgram: string | undefined;
  /** The name of a function in it whose result differs from run to run. */
  readonly impure: string | undefined;
  readonly usesWorkspace: boolean;
  readonly #values: unknown;

  constructor(method: MethodNode, chosenBy: readonly string[]) {
    const providers = providersOf(method, "encryption");
    const nodes: (MethodNode | ProviderNode)[] = [method, ...providers];
    this.method = method.block.address;
    this.metaKeys = providers.map(({ block }) => block.metaKey);
    this.isSelfContained = nodes.every(({ block }) => block.type === "aes_gcm" || block.type === "pbkdf2");
    this.providers = providers.map(({ block }) => block.address);
    this.runsPrograms = nodes.some(({ block }) => block.type === "external");
    this.passphrase = providers.at(-1)?.passphrase;
    const group = providers.find(({ instance }) => instance.checkMembers);
    this.group = group?.instance;
    this.groupProgram = group && commandsOf(group)[0];
    this.impure = method.impure;
    this.usesWorkspace = method.usesWorkspace === true;
    const choice = { argument: "method", block: method.block.address, source: undefined, variables: chosenBy };
    this.ingredients = [
      ...(chosenBy.length > 0 ? [choice] : []),
      ...nodes.flatMap(({ block, decisive, keys }) =>
        decisive
          // An argument that only names the next provider adds nothing of its own.
          .filter(
            ({ value, variables = [] }) =>
              value !== undefined || variables.length > 0 || keys?.encryption instanceof Secret,
          )
          .map(({ name, source, variables = [], writtenIn, files }) => ({
            ...{ argument: name, block: block.address, source, variables, writtenIn, files },
            isSecret: name === "passphrase" || (["keys", "chain"].includes(name) && keys?.encryption instanceof Secret),
          })),
      ),
    ];
    this.#values = nodes.map(({ block, decisive, keys }) => [
      block.type,
      new Map(decisive.flatMap(({ name, value }) => (value === undefined ? [] : [[name, value]]))),
      keys?.encryption instanceof Secret && keys.encryption.reveal(),
    ]);
  }

  get variables(): string[] {
    return [...new Set(this.ingredients.flatMap(({ variables }) => variables))];
  }

  equals(other: KeyRecipe): boolean {
    return isDeepStrictEqual([this.metaKeys, this.#values], [other.metaKeys, other.#values]);
  }
}

/** The words of the commands that an `external` block runs. */
export function commandsOf({ decisive }: MethodNode | ProviderNode): string[] {
  return decisive.flatMap(({ name, value }) => (name.endsWith("command") && Array.isArray(value) ? value : []));
}

const recipes = new WeakMap<Engine, Map<TargetName, KeyRecipe>>();

/** The same object for the same engine and target. Undefined where that has no block, or is written as plaintext. */
export async function recipeOf(engine: Engine, name: TargetName): Promise<KeyRecipe | undefined> {
  const target = await engine.settings.target(name);
  if (!target || isUnencrypted(target.methods[0])) return undefined;
  const method = await engine.setup.method(target.methods[0]);
  return memo(
    memo(recipes, engine, () => new Map()),
    name,
    () => new KeyRecipe(method, target.variables ?? []),
  );
}

/** The recipe of a key that is only compared, or the reason why it has none. */
export async function tryRecipe(
  deployment: Pick<Deployment, "keys">,
  workspace: string | undefined,
  name: TargetName,
): Promise<KeyRecipe | TofucryptError | undefined> {
  try {
    return await recipeOf(await deployment.keys(workspace), name);
  } catch (error) {
    if (hasCode(error, "config", "missing-variable", "io", "limit", "service", "refused", "usage")) return error;
    throw error;
  }
}

/** Whether two deployments' recipes are sure to give one key. */
export function isSameKey(own: KeyRecipe, ours: Deployment, other: KeyRecipe, theirs: Deployment): boolean {
  // The same arguments can mean another key in another account, or to another folder's program.
  const samePlace = ours.runtime === theirs.runtime && (!own.runsPrograms || ours.folder.path === theirs.folder.path);
  return own.equals(other) && (own.isSelfContained || samePlace);
}
