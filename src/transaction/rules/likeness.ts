// Whether a variable file is named after a state.

/** The score of a name that a path has whole: as a folder, between dots, or as all of several words. */
export const SAME_NAME = 2;
/** The score of a name that is only a word in a path, as in prod-secrets.tfvars. A share of its words scores less. */
export const SHARED_WORD = 1;

const SAYS_NOTHING = /^(|terraform|tfstate|tfplan|tfvars|json|auto|backup|d|envs?:?|environments?|states?|vars|\d+)$/;
/** Kept beside the real file, with a made-up or retired value. */
const NOT_IN_USE = /^((example|sample|template|fixture)s?|dist|old|bak)$/;

/** What a state is called: its workspace, and the parts of its path, or of its bucket and key. */
export function namesOfState(place: string, workspace: string | undefined): string[] {
  const path = place.replace(/^\w+:\/\//, "").replace(/\.tofucrypt-archive[/\\].*$/s, "");
  return [...new Set([...(workspace ? [workspace.toLowerCase()] : []), ...partsOf(path)])];
}

export function likeness(names: readonly string[], path: string): number {
  const words = wordsOf(path);
  if (words.some((word) => NOT_IN_USE.test(word) && !names.flatMap(wordsOf).includes(word))) return 0;
  const dotted = `.${path.toLowerCase().replace(/[/\\]/g, ".")}`.replace(/tfvars(\.json)?$/, "");
  const scoreOf = (name: string): number => {
    // A workspace's name may have dots in it, or be one that says nothing in a path.
    if (dotted.includes(`.${name.toLowerCase()}.`)) return SAME_NAME;
    const own = wordsOf(name);
    const shared = own.filter((word) => words.includes(word)).length;
    return shared > 1 && shared === own.length ? SAME_NAME : (SHARED_WORD * shared) / (own.length || 1);
  };
  return names.reduce((sum, name) => sum + scoreOf(name), 0);
}

function wordsOf(text: string): string[] {
  return text
    .toLowerCase()
    .split(/[^\p{L}\p{N}]+/u)
    .filter((word) => !SAYS_NOTHING.test(word));
}

function partsOf(path: string): string[] {
  return path
    .toLowerCase()
    .split(/[/\\.]/)
    .filter((part) => !SAYS_NOTHING.test(part));
}
