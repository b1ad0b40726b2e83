import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { toUtf8 } from "../../core/bytes.ts";
import { about, refusal, usageError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { ioError } from "../../core/system-error.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { createFile } from "../../transaction/plain-files.ts";
import { guessLayouts } from "./layouts.ts";
import { manifestText } from "./manifest-text.ts";

export interface Proposal {
  readonly text: string;
  readonly deployments: number;
  /** How many of them their store did not confirm. The text marks each. */
  readonly unsettled: number;
  /** The files of variables or backend settings that none of them uses. */
  readonly unplaced: readonly string[];
}

/** Writes a guess at a manifest to `output`, which must not exist. Without `output` it only gives the text. */
export async function proposeManifest(
  inventory: Inventory,
  output: string | undefined,
  { signal }: Call,
): Promise<Proposal> {
  const { folder } = inventory.site;
  const path = output === undefined ? undefined : resolve(folder, output);
  if (path && existsSync(path))
    throw refusal(
      `${output} exists already, and is never overwritten`,
      "compare it with what `tofucrypt init --fleet -o -` prints",
    );
  if (path && dirname(path) !== folder) {
    throw usageError(
      "a manifest's paths start at its own folder, so it must be written here",
      "give -o a name with no folder, or use -C",
    );
  }
  const layouts = await guessLayouts(inventory, { signal });
  if (layouts.guesses.length === 0) {
    const hint =
      layouts.units > 0
        ? "Terragrunt units need no manifest: try `tofucrypt list`"
        : "run this at the top of your repository";
    throw refusal("no root module was found below this folder", hint);
  }
  const text = manifestText(layouts, basename(folder) || "root");
  if (path)
    await createFile(path, toUtf8(text)).catch((error) =>
      Promise.reject(about(output as string, ioError("write it", error))),
    );
  const { guesses, unplaced } = layouts;
  return { text, deployments: guesses.length, unsettled: guesses.filter(({ doubt }) => doubt).length, unplaced };
}
