import type { Environment } from "./plugins.ts";

const MASK = "[hidden]";
const SECRET_NAME = /^TF_VAR_|^TF_ENCRYPTION$|secret|token|pass|key|credential/i;
const LONG_WORD = /[\w+/=-]{20,}/g;
const PATH = /^[a-z0-9_-]*(\/[a-z0-9_-]+){2,}\/?$/;
const FLAG_NAME = /^--[a-z][a-z-]*(=|$)/;
/** Shorter texts would hide parts of ordinary words. A variable is only presumed to be secret, so it needs more. */
const SHORTEST = { known: 4, named: 6, excerpt: 8 };

/** Where a value may stand within a longer text: a line, a quoted string, after `=` or `-p`, and in a URL. */
const PARTS = [/(.+)/g, /"((?:[^"\\\n]|\\.)*)"/g, /'([^'\n]*)'/g, /=(.+)/g, /^-[a-z](\w.*)/gi, /:([^\s:@/]+)@/g];

/**
 * Makes another program's diagnostics fit to show, by hiding the `known` secrets and any excerpt of them, the values
 * of variables that are named like secrets, and whatever is long and unbroken enough to be a key. It errs on the side
 * of hiding.
 */
export function redact(text: string, env: Environment, known: readonly string[] = []): string {
  const named = Object.entries(env).flatMap(([name, value]) => (SECRET_NAME.test(name) && value ? [value] : []));
  const secrets = new Set([
    ...known.flatMap(partsOf).filter(({ length }) => length >= SHORTEST.known),
    ...named.flatMap(partsOf).filter(({ length }) => length >= SHORTEST.named),
  ]);
  // Marked first and replaced last, since hiding one secret must not break up another that overlaps it.
  const hidden = new Uint8Array(text.length);
  for (const secret of secrets) {
    for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + 1))
      hidden.fill(1, at, at + secret.length);
  }
  const excerpts = new Set(known.flatMap((secret) => excerptsOf(secret.replace(FLAG_NAME, ""))));
  for (const [at, excerpt] of excerptsOf(text).entries())
    if (excerpts.has(excerpt)) hidden.fill(1, at, at + excerpt.length);
  for (const { 0: word, index } of text.matchAll(LONG_WORD))
    if (!PATH.test(word)) hidden.fill(1, index, index + word.length);
  return text.replace(/./gs, (character, at: number) => (!hidden[at] ? character : hidden[at - 1] ? "" : MASK));
}

function partsOf(secret: string): string[] {
  const parts = PARTS.flatMap((pattern) => Array.from(secret.matchAll(pattern), ([, part = ""]) => part));
  return [secret, ...parts].map((part) => part.trim());
}

function excerptsOf(text: string): string[] {
  return Array.from({ length: text.length - SHORTEST.excerpt + 1 }, (_, at) => text.slice(at, at + SHORTEST.excerpt));
}
