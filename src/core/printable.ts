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
  return words.map(shellWord).join(" ");
}

function shellWord(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
  if (printable(word) === word) return quoted(word);
  // Only printf can spell these characters in every shell.
  const octal = (character: string): string =>
    Array.from(new TextEncoder().encode(character), (byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  return `"$(printf ${quoted(word.replace(/[\\%]|^-/g, octal).replace(UNPRINTABLE, octal))})"`;
}

/** A path as an operand of our command, which must not take it for a flag or for a request for help. */
export function pathOperand(path: string): string {
  return /^-|^help$/.test(path) ? `./${path}` : path;
}

/** The words of a flag and its value, which must not be taken for another flag. */
export function flagWords(flag: string, value: string): string[] {
  return value.startsWith("-") ? [`${flag}=${value}`] : [flag, value];
}
