import { configError, TofucryptError } from "../../core/errors.ts";
import { OverLimit, Unsupported, ValueError } from "../errors.ts";
import { MAX_NODES, TOO_DEEP } from "../limits.ts";

export interface Source {
  readonly name: string;
  readonly text: string;
  /** Its file was not valid UTF-8, so U+FFFD stands for bytes that were lost. Only a comment may hold those. */
  readonly lossy?: boolean;
}

export interface Position {
  readonly source: Source;
  /** An index into the source's text. */
  readonly offset: number;
}

export const BYTE_ORDER_MARK = "\ufeff";

/** As in `main.tf:3:14`. Columns count code points. */
export function where({ source: { name, text }, offset }: Position): string {
  let line = 1;
  let start = text.startsWith(BYTE_ORDER_MARK) ? 1 : 0;
  for (let end = text.indexOf("\n"); end !== -1 && end < offset; end = text.indexOf("\n", start)) {
    line++;
    start = end + 1;
  }
  let column = 1;
  for (const _ of text.slice(start, offset)) column++;
  return `${name}:${line}:${column}`;
}

const DEFAULT_HINT = "correct it at that line and column; the text is not shown, since it may hold a secret";

/** `message` must not quote the source: a mistyped passphrase can look like any token. */
export function errorAt(at: Position, message: string, hint: string = DEFAULT_HINT): TofucryptError {
  return configError(`${where(at)}: ${shortened(message)}`, shortened(hint));
}

/** A name can be as long as its file. */
function shortened(text: string): string {
  return text.length > 1000 ? `${text.slice(0, 500)}...${text.slice(-500)}` : text;
}

export function limitAt(at: Position, message: string): TofucryptError {
  return new TofucryptError("limit", `${where(at)}: ${message}`, {
    hint: "simplify it; docs/configuration.md lists the limits",
  });
}

/** Runs a conversion, and gives its failure a position. */
export function positioned<T>(at: Position, problem: string, run: () => T): T {
  try {
    return run();
  } catch (error) {
    if (error instanceof OverLimit) throw limitAt(at, error.message);
    if (!(error instanceof ValueError || error instanceof Unsupported)) throw error;
    throw errorAt(at, `${problem}: ${error.message}`, "correct the value; it is not shown, since it may be secret");
  }
}

export function tooDeep(at: Position): TofucryptError {
  return limitAt(at, TOO_DEEP);
}

export function tooManyNodes(at: Position): TofucryptError {
  return limitAt(at, `the text has more than the limit of ${MAX_NODES} syntax nodes`);
}

/** The next character that no UTF-8 stood for, or -1. */
export function findInvalid({ text, lossy }: Source, from: number): number {
  const invalid = lossy ? /\ufffd/gu : /\p{Cs}/gu;
  invalid.lastIndex = from;
  return invalid.exec(text)?.index ?? -1;
}

export function checkValid(source: Source, offset: number): void {
  if (offset !== -1) throw errorAt({ source, offset }, "a character that is not valid UTF-8", "save the file as UTF-8");
}
