import type { StateRef } from "../../inventory/reference.ts";
import type { FileReport } from "../report.ts";

// Signs that a batch wrote under another key than the user meant. None is proof, so each is only a warning.

/** A `--var` that no root module declares is ignored, so the variable that was meant keeps another value. */
export async function undeclaredVariables(refs: readonly StateRef[]): Promise<string[]> {
  const [given, declared] = [new Set<string>(), new Set<string>()];
  for (const { inputs, folder } of new Set(refs.map(({ claim }) => claim.deployment))) {
    const names = inputs.config ? [] : inputs.variableFlags.flatMap((flag) => ("name" in flag ? [flag.name] : []));
    const module = names.length > 0 ? await folder.module().catch(() => undefined) : undefined;
    for (const name of names) (module && !module.variables.has(name) ? given : declared).add(name);
  }
  const names = [...given].filter((name) => !declared.has(name));
  // A base64 passphrase that is given alone parses as a name.
  const shown = (name: string): string =>
    /^[a-z][a-z0-9_]{0,30}$/.test(name) ? `var.${name}` : "a variable that was given";
  return names.map((name) => `no root module declares ${shown(name)}, so it was ignored`);
}

/** Plaintext takes any key, so a mistyped passphrase shows only in the files that were encrypted before. */
export function unprovenKeys(results: readonly (FileReport & { outcome: string; from: string | null })[]): string[] {
  const rootsOf = (some: readonly FileReport[]): Set<string | null> =>
    new Set(some.map(({ deployment }) => deployment));
  const opened = rootsOf(results.filter(({ from }) => from !== null));
  const refused = rootsOf(results.filter(({ error }) => error?.code === "wrong-key"));
  return [...rootsOf(results.filter(({ outcome }) => outcome === "encrypted"))]
    .filter((root) => refused.has(root) && !opened.has(root))
    .map(
      (root) =>
        `the key for the plaintext of ${root === "." ? "this root module" : root} opens none of its encrypted files. ` +
        "If that passphrase was a typo, set the right one, put the typo in TYPO, and run: tofucrypt migrate --from-passphrase-env TYPO",
    );
}
