import { readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { memo, once } from "../../../core/memo.ts";
import { checkoutOf, factsOf, realPath } from "../../../core/paths.ts";
import { askGit, type GitPlace, searchGit } from "./git.ts";

/** What git says of the files in one checkout. Each method throws "io" if git fails. Paths are absolute. */
class WorkTree {
  readonly #place: GitPlace;
  readonly #tracked: () => Promise<Set<string>> = once(async () => new Set(await this.#ask(["ls-files", "-z"], [])));

  constructor(place: GitPlace) {
    this.#place = place;
  }

  async tracks(path: string): Promise<boolean> {
    return (await this.#tracked()).has(this.#nameOf(path));
  }

  /** Whether git stores the file as it is. A filter such as git-crypt's may encrypt it. */
  async exposes(path: string): Promise<boolean> {
    return (await this.tracks(path)) && this.#stores(this.#nameOf(path), () => readFileSync(path, "utf8"));
  }

  /** Whether git would leave the file out of a commit. A tracked file is never ignored. */
  async ignores(path: string): Promise<boolean> {
    return !(await this.tracks(path)) && this.#isIgnored(this.#nameOf(path));
  }

  /** A file that git stores as it is, and in which this line of text stands. */
  async fileWith(line: string): Promise<string | undefined> {
    for (const name of await this.#filesWith(line))
      if (await this.#stores(name, () => line)) return join(this.#place.folder, name);
    return undefined;
  }

  /** A filter may be named and not set up, so the stored file decides. */
  async #stores(name: string, text: () => string): Promise<boolean> {
    return (
      !(await this.#hasFilter(name)) || (await askGit(this.#place, "cat-file", "blob", `:0:${name}`)).includes(text())
    );
  }

  readonly #isIgnored = batched(async (names) => {
    const ignored = new Set(await this.#ask(["check-ignore", "-z", "--stdin"], names));
    return (name) => ignored.has(name);
  });

  readonly #hasFilter = batched(async (names) => {
    // The answer is a path, an attribute and a value for each file. Git LFS moves a file, and hides nothing.
    const fields = await this.#ask(["check-attr", "-z", "--stdin", "filter"], names);
    const filtered = new Set(
      fields.filter((_, i) => i % 3 === 0 && !/^(unspecified|unset|lfs)$/.test(fields[i + 2] ?? "")),
    );
    return (name) => filtered.has(name);
  });

  /** The lines are secrets, so git gets them on its standard input, and prints only names. */
  readonly #filesWith = batched(async (lines) => {
    const args = ["grep", "-z", "-l", "-I", "-F", "--no-color", "--no-recurse-submodules", "-f", "-"];
    const names = await searchGit(this.#place, args, `${lines.join("\n")}\n`);
    const holders = new Map<string, string[]>();
    for (const name of names) {
      const bytes = readFileSync(join(this.#place.folder, name));
      for (const line of lines.filter((each) => bytes.includes(each))) memo(holders, line, () => []).push(name);
    }
    return (line) => holders.get(line) ?? [];
  });

  #ask(args: readonly string[], names: readonly string[]): Promise<string[]> {
    return searchGit(this.#place, args, names.map((name) => `${name}\0`).join(""));
  }

  #nameOf(path: string): string {
    return relative(this.#place.folder, realPath(path)).replaceAll(sep, "/");
  }
}

/** Gives the work tree that a path is in, or undefined outside git. */
export type WorkTrees = (path: string) => WorkTree | undefined;

export function workTrees(place: Omit<GitPlace, "folder">): WorkTrees {
  const known = new Map<string, WorkTree | undefined>();
  return (path) => {
    const folder = checkoutOf(realPath(path));
    if (folder === undefined) return undefined;
    // A linked work tree has a file there. A folder without objects is no repository.
    const isRepository = (git: string): boolean =>
      factsOf(git)?.kind === "file" || Boolean(factsOf(join(git, "objects")));
    return memo(known, folder, () =>
      isRepository(join(folder, ".git")) ? new WorkTree({ ...place, folder }) : undefined,
    );
  };
}

/** Answers each question once. Those that come in while git runs share its next run, so a fleet needs few. */
function batched<T>(ask: (questions: string[]) => Promise<(question: string) => T>): (question: string) => Promise<T> {
  const answers = new Map<string, Promise<T>>();
  const waiting: string[] = [];
  let latest: Promise<(question: string) => T> | undefined;
  return (question) =>
    memo(answers, question, () => {
      if (waiting.push(question) === 1 || !latest)
        latest = Promise.allSettled([latest]).then(() => ask(waiting.splice(0)));
      return latest.then((answer) => answer(question));
    });
}
