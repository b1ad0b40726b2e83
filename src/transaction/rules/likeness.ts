// Whether a variable file is named after a state.

/** The score of one name that a path has as a folder, or as a part of its file's name between dots. */
export const SAME_NAME = 2;
/** The score of one name that has it as a word, or is a word of it: prod-secrets.tfvars, or app-prod.tfstate. */
const SHARED_WORD = 1;

const SAYS_NOTHING =
  /^(|\.\.|terraform|tfstate|tfplan|tfvars|json|auto|backup|d|envs?:?|environments?|states?|vars|\d+)$/;
/** Kept beside the real file, with a made-up or retired value. */
const NOT_IN_USE = /^(example|sample|template|dist|old|bak)$/;

/** What a state is called: its workspace, and the parts of its path or key. */
export function namesOfState(place: string, workspace: string | undefined): string[] {
  const path = place.replace(/^\w+:\/\/[^/]*/, "").replace(/\.tofucrypt-archive[/\\].*$/s, "");
  return [...new Set([...(workspace ? [workspace.toLowerCase()] : []), ...partsOf(path)])];
}

export function likeness(names: readonly string[], path: string): number {
  const parts = partsOf(path);
  if (parts.some((part) => NOT_IN_USE.test(part) && !names.includes(part))) return 0;
  const between = (text: string): string => `-${text.replace(/[^\p{L}\p{N}]+/gu, "-")}-`;
  const stem = between(path.toLowerCase());
  const scoreOf = (name: string): number => {
    // A workspace's name may have dots in it, or be one that says nothing in a path.
    if (`.${path.toLowerCase().replace(/[/\\]/g, ".")}`.replace(/tfvars(\.json)?$/, "").includes(`.${name}.`))
      return SAME_NAME;
    return stem.includes(between(name)) || parts.some((part) => between(name).includes(between(part)))
      ? SHARED_WORD
      : 0;
  };
  return names.reduce((sum, name) => sum + scoreOf(name.toLowerCase()), 0);
}

function partsOf(path: string): string[] {
  return path
    .toLowerCase()
    .split(/[/\\.]/)
    .filter((part) => !SAYS_NOTHING.test(part));
}
