import { basename, dirname, extname, join, sep } from "node:path";
import { memo } from "../../core/memo.ts";
import { isStateName } from "../../stores/local/names.ts";

// Pipelines collect their plans in one folder, under each module's path or name. Terragrunt's `--out-dir` does the same.

/** What Terragrunt calls each plan in its `--out-dir`. */
export const TERRAGRUNT_PLAN = "tfplan.tfplan";

export function isPlanName(name: string): boolean {
  return /(^|\.)tfplan$/.test(name);
}

/** Also such names as `plan.out`, which tell a plan from a state, but not from the text that `tofu plan` prints. */
export function suggestsPlan(name: string): boolean {
  return isPlanName(name) || (!isStateName(name) && wordsOf(name).some((word) => /^(tf)?plan(file)?$/.test(word)));
}

/**
 * Finds the modules that a plan's path is named after, as `plans/live/db/tfplan` and `db.tfplan` are after `live/db`.
 * An artifact's name cannot have a slash, so `plan-live-db/plan.out` is too.
 */
export class Namesakes {
  /** By the last word of the folder's name. */
  readonly #byWord = new Map<string | undefined, string[]>();

  constructor(folders: Iterable<string>) {
    for (const folder of folders) memo(this.#byWord, wordsOf(basename(folder)).at(-1), () => []).push(folder);
  }

  /** The folders that pass `test` and fit the plan's path best. A whole name fits better than a part of one. */
  async of(plan: string, test: (folder: string) => Promise<boolean>): Promise<string[]> {
    const stem = basename(plan, extname(plan));
    const paths = [...(stem === "tfplan" ? [] : [join(dirname(plan), stem)]), dirname(plan)];
    for (const fit of [fitOfPath, fitOfWords]) {
      for (const named of paths) {
        const scored: (readonly [string, number])[] = [];
        for (const word of new Set([...wordsOf(basename(named)), undefined]))
          for (const folder of this.#byWord.get(word) ?? []) {
            const score = fit(named.split(sep), folder.split(sep));
            if (score > 0 && (await test(folder))) scored.push([folder, score]);
          }
        const best = Math.max(...scored.map(([, score]) => score));
        if (scored.length > 0) return scored.flatMap(([folder, score]) => (score === best ? folder : []));
      }
    }
    return [];
  }
}

/** The longest shared ending fits best, and of those the nearest folder. */
function fitOfPath(named: readonly string[], folder: readonly string[]): number {
  const ending = shared(named.toReversed(), folder.toReversed());
  return ending && ending * named.length + shared(named, folder) - 1;
}

/** How many words of the folder's own path stand in the last name. Zero unless the folder's name does. */
function fitOfWords(named: readonly string[], folder: readonly string[]): number {
  const name = ` ${wordsOf(named.at(-1) ?? "").join(" ")} `;
  const own = folder.slice(shared(named, folder)).map(wordsOf);
  const counts = own.map((words) => (name.includes(` ${words.join(" ")} `) ? words.length : 0));
  return counts.at(-1) ? counts.reduce((sum, count) => sum + count) : 0;
}

function wordsOf(name: string): string[] {
  return name.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
}

function shared(a: readonly string[], b: readonly string[]): number {
  const first = a.findIndex((step, i) => step !== b[i]);
  return first < 0 ? a.length : first;
}
