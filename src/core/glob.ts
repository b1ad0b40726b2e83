import picomatch from "picomatch";

/** Matches names, paths and URLs. `*` crosses slashes, and a pattern that matches a folder covers all below it. */
export function globMatcher(pattern: string): (text: string) => boolean {
  const glob = pattern.replace(/^\.\/(?=.)|(?<=.)\/+$/g, "");
  if (glob === "") return () => false;
  const matches = picomatch([glob, `${glob}/**`], { bash: true, dot: true, nonegate: true });
  return (text) => text === glob || matches(text);
}

/** Matches a key's ID. That is no path, so its slashes are hidden from the matcher. */
export function idMatcher(pattern: string): (id: string) => boolean {
  const flat = (text: string): string => text.replaceAll("/", "\u2215");
  const matches = picomatch(flat(pattern), { dot: true, nonegate: true });
  return (id) => matches(flat(id));
}
