import { isDeepStrictEqual } from "node:util";
import { hasCode, type TofucryptError } from "../core/errors.ts";
import { Secret } from "../core/secret.ts";
import { isUnencrypted, type TargetName } from "../core/settings.ts";
import type { Engine } from "../engine/engine.ts";
import { type MethodNode, type ProviderNode, providersOf } from "../engine/setup.ts";
import type { Deployment } from "./deployment.ts";

/** An argument that decides a key, and what its value is made from. */
export interface Ingredient {
  /** Such as "passphrase". */
  readonly argument: string;
  /** The address of its key provider or method. */
  readonly block: string;
  /** The file that sets the argument, or TF_ENCRYPTION. */
  readonly source: string | undefined;
  readonly variables: readonly string[];
}

/** What a target's primary key is made from. Two can be compared without making a key or contacting a service. */
export class KeyRecipe {
  readonly ingredients: readonly Ingredient[];
  /** The names under which its providers store their metadata. */
  readonly metaKeys: readonly string[];
  /** Their addresses, nearest first. */
  readonly providers: readonly string[];
  /** Nothing but its arguments decides it: no program, no service and no account. */
  readonly isSelfContained: boolean;
  readonly runsPrograms: boolean;
  readonly #values: unknown;

  constructor(method: MethodNode, chosenBy: readonly string[]) {
    const providers = providersOf(method, "encryption");
    const nodes: (MethodNode | ProviderNode)[] = [method, ...providers];
    this.metaKeys = providers.map(({ block }) => block.metaKey);
    this.isSelfContained = nodes.every(({ block }) => block.type === "aes_gcm" || block.type === "pbkdf2");
    this.providers = providers.map(({ block }) => block.address);
    this.runsPrograms = nodes.some(({ block }) => block.type === "external");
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
          .map(({ name, source, variables = [] }) => ({ argument: name, block: block.address, source, variables })),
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

/** Undefined where the target has no block, or is written as plaintext. */
export async function recipeOf(engine: Engine, name: TargetName): Promise<KeyRecipe | undefined> {
  const target = await engine.settings.target(name);
  if (!target || isUnencrypted(target.methods[0])) return undefined;
  return new KeyRecipe(await engine.setup.method(target.methods[0]), target.variables ?? []);
}

/** The recipe of a key that is only compared, or the reason why it has none. */
export async function tryRecipe(
  deployment: Deployment,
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
