import { isDeepStrictEqual } from "node:util";
import { TofucryptError } from "../../core/errors.ts";
import type { Deployment } from "../deployment.ts";
import { KeyRecipe, tryRecipe } from "../key-recipe.ts";

/** The variables that are compared by their effect, and a role's keys, which are new in each run. */
const NOT_COMPARED = /^TF_VAR_|^AWS_(ACCESS|SECRET|SESSION|SECURITY)_/;

/** Whether two runs of one unit differ in where its states are, or in how they are encrypted. */
export async function differenceOf(first: Deployment, second: Deployment): Promise<"backend" | "key" | undefined> {
  const [a, b] = [await traitsOf(first), await traitsOf(second)];
  if (!isDeepStrictEqual(a.backend, b.backend)) return "backend";
  const isSame = a.recipes.every((own, i) => {
    const other = b.recipes[i];
    if (!(own instanceof KeyRecipe && other instanceof KeyRecipe))
      return own === other || (own instanceof TofucryptError && other instanceof TofucryptError);
    // A program or a service's client may take its key from the environment.
    return own.equals(other) && (own.isSelfContained || isDeepStrictEqual(a.env, b.env));
  });
  return isSame ? undefined : "key";
}

async function traitsOf(given: Deployment): Promise<{ backend: unknown; recipes: unknown[]; env: unknown }> {
  const own = given.with({ config: undefined, passphrase: undefined });
  const { backend, inputs } = own;
  const settings = await Promise.all([backend.type(), backend.arguments()]).catch(() => undefined);
  return {
    backend: [await own.workspace(), settings?.[0], settings?.[1].values],
    recipes: [await tryRecipe(own, undefined, "state"), await tryRecipe(own, undefined, "plan")],
    env: Object.fromEntries(Object.entries(inputs.env).filter(([name]) => !NOT_COMPARED.test(name))),
  };
}
