import { basename, dirname, sep } from "node:path";
import { memo } from "../../core/memo.ts";

// Pipelines collect their plans in one folder, under each module's path or name. Terragrunt's `--out-dir` does the same.

/** What Terragrunt calls each plan in its `--out-dir`. */
export const TERRAGRUNT_PLAN = "tfplan.tfplan";

export function isPlanName(name: string): boolean {
  return /(^|\.)tfplan$/.test(name);
}

/** Finds the modules that a plan's path is named after, as `plans/live/db/tfplan` and `db.tfplan` are after `live/db`. */
export class Namesakes {
  readonly #byName = new Map<string, string[]>();

  constructor(folders: Iterable<string>) {
    for (const folder of folders) memo(this.#byName, basename(folder), () => []).push(folder);
  }

  /** Those that pass the test and share the longest ending with the path. Of these, the nearest to it. */
  async of(plan: string, test: (folder: string) => Promise<boolean>): Promise<string[]> {
    const stem = basename(plan, ".tfplan");
    for (const named of [...(stem === "tfplan" ? [] : [dirname(plan) + sep + stem]), dirname(plan)]) {
      const steps = named.split(sep);
      const scored: (readonly [string, number])[] = [];
      for (const folder of this.#byName.get(basename(named)) ?? []) {
        const own = folder.split(sep);
        const score = shared(steps.toReversed(), own.toReversed()) * steps.length + shared(steps, own) - 1;
        if (await test(folder)) scored.push([folder, score]);
      }
      const best = Math.max(...scored.map(([, score]) => score));
      if (scored.length > 0) return scored.flatMap(([folder, score]) => (score === best ? folder : []));
    }
    return [];
  }
}

function shared(a: readonly string[], b: readonly string[]): number {
  const first = a.findIndex((step, i) => step !== b[i]);
  return first < 0 ? a.length : first;
}
