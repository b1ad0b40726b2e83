import { join, resolve } from "node:path";
import { factsOf } from "../../../core/paths.ts";
import { askGit, type GitPlace } from "./git.ts";

export interface Repository extends GitPlace {
  /** The same for all its work trees. */
  readonly identity: string;
  readonly isShallow: boolean;
}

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

/** Every ref, and every entry of the stash, of which only the newest has a ref. HEAD counts where it is on no branch. */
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
  return head && !tips.some(({ commit }) => commit === head) ? [...tips, { name: "HEAD", commit: head }] : tips;
}
