import type { Environment } from "../core/plugins.ts";
import { type Builtin, STRING, stringOf, ValueError } from "../hcl/index.ts";

/** An empty value counts as unset, since that is how CI systems pass on a secret that is missing. */
export function envFunction(env: Environment): Builtin {
  return {
    parameters: [{ type: STRING }],
    rest: { type: STRING, nullable: true },
    call([given, fallback, ...more]) {
      if (more.length > 0) throw new ValueError("it takes a variable's name and an optional default");
      const name = given?.kind === "string" ? given.value : "";
      const value = Object.hasOwn(env, name) ? env[name] : undefined;
      if (value) return stringOf(value);
      if (fallback) return fallback;
      const variable = /^\w{1,80}$/.test(name) ? `the environment variable ${name}` : "the environment variable";
      throw new ValueError(`${variable} is unset or empty`, `set ${variable}`);
    },
  };
}
