/** Control characters, line separators and the marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/gu;

/** One line of text from a file or a user, in which nothing can steer a terminal or pose as another line. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** The same for a text whose lines and tabs are its own. */
export function printableText(text: string): string {
  return text.replace(/[^\n\t]+/g, printable);
}

/** A command to paste into a POSIX shell, in which each word stays one word. */
export function commandLine(...words: readonly string[]): string {
  const quoted = (word: string): string =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return words.map((word) => quoted(printable(word))).join(" ");
}
