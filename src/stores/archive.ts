// An archive copy is an ordinary envelope, stored beside its state in place of a version that had to go.

const FOLDER = ".tofucrypt-archive";
/** What the name of a copy begins with that holds the state from before a `push` or `restore`. */
export const REPLACED = "replaced-";

/** What the names of a state's archive copies begin with. */
export function archivePrefix(state: string): string {
  return `${state}${FOLDER}/`;
}

/** A version's ID is the store's to choose, so whatever could leave the folder or upset a file system is replaced. */
export function archiveName(state: string, id: string): string {
  return archivePrefix(state) + id.replace(/[^\w.+=-]|^\./g, "_");
}

/** The state that `name` is an archive copy of, if it is one. */
export function archiveOf(name: string): string | undefined {
  return /^(.+)\.tofucrypt-archive[/\\][^/\\]+$/s.exec(name)?.[1];
}

export const UNLISTED_COPIES = "may have archive copies, which were left out because listing is denied";
