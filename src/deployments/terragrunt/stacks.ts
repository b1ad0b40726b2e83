import { dirname, resolve, sep } from "node:path";
import { runProgram } from "../../core/subprocess.ts";
import type { Base } from "../candidate.ts";
import { TIMEOUTS } from "../observing/observe.ts";
import { scratchOf } from "../observing/scratch.ts";
import { textOf } from "../root-folder.ts";
import { isTemplate } from "./layout.ts";
import { explained, summaryOf, terragrunt } from "./program.ts";

// A stack's units exist only once Terragrunt has generated them, and those of an earlier run may be out of date.

export const STACK_FILE = "terragrunt.stack.hcl";

/** Of these stack files, those that are deployed. A stack that another one has generated is generated with it. */
export function topStacks(files: readonly string[]): string[] {
  return files.filter((file) => !file.includes(`${sep}.terragrunt-stack${sep}`) && !isTemplate(dirname(file), file));
}

/** Generates its units in the checkout, as `terragrunt stack run` does first. Their states are named after that place. */
export async function generateStack(base: Base, file: string): Promise<void> {
  const { site, inputs, runtime } = base;
  const [folder, scratch] = [dirname(file), await (await scratchOf(base)).folder()];
  const program = {
    name: "terragrunt stack generate",
    command: terragrunt(["stack", "generate"], scratch.path, `${scratch.path}${sep}no-tofu`),
    ...{ folder, env: inputs.env, timeoutMs: runtime.context(folder).timeoutMs * TIMEOUTS, isTree: true },
    hide: (stderr: string): string => summaryOf(stderr, site),
  };
  await runProgram(program, new Uint8Array(), site)
    .catch((error: unknown) => Promise.reject(explained(error)))
    .finally(scratch.remove);
}

/** Tells whether one of these stack files names a folder of the checkout at `top` as a `source`, also through a remote. */
export function sourcesIn(files: readonly string[], top: string): (folder: string) => boolean {
  const folders = files.flatMap((file) =>
    Array.from((textOf(file) ?? "").matchAll(/\bsource\s*=\s*"([^?\n]*)[?"]/g), ([, source = ""]) => {
      const [, below] = /^(?:.*\}|\w+::?.*[^:/]\/\/)(.*)$/.exec(source) ?? [];
      return below === undefined ? resolve(dirname(file), source) : resolve(top, `./${below}`);
    }),
  );
  return (folder) => folders.includes(folder);
}
