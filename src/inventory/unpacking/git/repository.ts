import { join, resolve } from "node:path";
import { factsOf } from "../../../core/paths.ts";
import { askGit, type GitPlace, searchGit } from "./git.ts";

export interface Repository extends GitPlace {
  /** The same for all its work trees. */
  readonly identity: string;
  readonly isShallow: boolean;
}

/** Given in place of a ref's name, for a commit that only the reflog keeps. */
export const REFLOG = "the reflog";
/** More would not fit a command line. They are still searched, as commits of the reflog. */
const MAX_STASHES = 200;

export interface Tip {
  readonly name: string;
  readonly commit: string;
}

/** The repository that a folder is in. Its `folder` is the top of the work tree, or a bare repository itself. */
export async function repositoryAt(place: GitPlace): Promise<Repository> {
  const asked = ["--is-shallow-repository", "--git-common-dir", "--show-cdup"];
  const [shallow, common = "", up = ""] = (await askGit(place, "rev-parse", ...asked)).split("\n");
  const path = resolve(place.folder, common);
  return {
    ...place,
    folder: join(place.folder, up, "."),
    identity: factsOf(path)?.identity ?? path,
    isShallow: shallow === "true",
  };
}

/** The commit that is checked out, if there is one. */
export function headOf(place: GitPlace): Promise<string | undefined> {
  return askGit(place, "rev-parse", "--verify", "--quiet", "HEAD").then(
    (output) => output.trim(),
    () => undefined,
  );
}

/** The address of the remote `origin`, which may hold a password. Empty where there is none. */
export function originOf(place: GitPlace): Promise<string> {
  return askGit(place, "config", "--get", "remote.origin.url").then(
    (output) => output.trim(),
    () => "",
  );
}

/** Every ref, every entry of the stash, and what only the reflog keeps. HEAD counts where it is on no branch. */
export async function tipsOf(repository: Repository): Promise<Tip[]> {
  const lines = async (...args: string[]): Promise<string[]> =>
    (await askGit(repository, ...args)).split("\n").filter(Boolean);
  const refs = await lines(
    "for-each-ref",
    "--format=%(refname) %(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)",
  );
  const tips = refs.map((line) => line.split(" ") as [string, string]).map(([name, commit]) => ({ name, commit }));
  const stash = tips.some(({ name }) => name === "refs/stash") ? await lines("rev-list", "-g", "refs/stash", "--") : [];
  tips.push(...stash.map((commit, i) => ({ name: `refs/stash@{${i}}`, commit })).slice(1));
  const head = await headOf(repository);
  if (head && !tips.some(({ commit }) => commit === head)) tips.push({ name: "HEAD", commit: head });
  const amended = await lines("rev-list", "--reflog", "--not", "--all", ...stash.slice(0, MAX_STASHES), "--");
  return [...tips, ...amended.map((commit) => ({ name: REFLOG, commit }))];
}

/** The remotes of which only some branches are fetched, as after `clone --depth` or `--single-branch`. */
export async function narrowRemotes(repository: Repository): Promise<string[]> {
  const entries = await searchGit(repository, ["config", "-z", "--get-regexp", "^remote\\..*\\.fetch$"], "");
  const specs = entries.map((entry) => /^remote\.(.*)\.fetch\n(.*)$/s.exec(entry) ?? []);
  const isWide = (remote: string): boolean =>
    specs.some(([, name, spec = ""]) => name === remote && /^\+?refs\/(heads\/)?\*:/.test(spec));
  return [...new Set(specs.map(([, name = ""]) => name))].filter((remote) => !isWide(remote));
}

/** The paths of the submodules that are not checked out. */
export async function absentSubmodules(repository: Repository): Promise<string[]> {
  if (!factsOf(join(repository.folder, ".gitmodules"))) return [];
  const entries = await searchGit(repository, ["ls-files", "--stage", "-z"], "");
  const paths = entries.flatMap((entry) => /^160000 [^\t]*\t(.*)$/s.exec(entry)?.[1] ?? []);
  return paths.map((path) => join(repository.folder, path)).filter((path) => !factsOf(join(path, ".git")));
}
