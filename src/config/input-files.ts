import { isUtf8 } from "node:buffer";
import { isAbsolute } from "node:path";
import { fromUtf8, toPlainUtf8 } from "../core/bytes.ts";
import { usageError } from "../core/errors.ts";
import type { NamedPath } from "../core/given-path.ts";
import { MAX_CONFIG_BYTES } from "../core/limits.ts";
import { memo } from "../core/memo.ts";
import { factsOf } from "../core/paths.ts";
import { readWhole } from "../core/read-file.ts";
import type { Body, Files } from "../hcl/index.ts";
import { parseFile } from "./folder.ts";

/** The files that a run is given. Each is read once, so a pipe serves every deployment and workspace. */
export class InputFiles {
  readonly #named = new Map<string, Promise<Uint8Array>>();
  readonly #evaluated = new Map<string, Uint8Array>();

  async body(file: NamedPath): Promise<Body> {
    return parseFile(file.label, await this.#read(file));
  }

  /** The file's text, without a byte order mark and without one final LF or CRLF. */
  async passphrase(file: NamedPath): Promise<string> {
    const refuse = (problem: string, hint: string): Error => usageError(`${file.label}: ${problem}`, hint);
    const bytes = toPlainUtf8(await this.#read(file));
    if (!bytes || !isUtf8(bytes))
      throw refuse("it is not UTF-8 text", "a passphrase is text; encode a binary key with base64");
    const text = fromUtf8(bytes).replace(/\r?\n$/, "");
    if (text === "") throw refuse("it holds no passphrase", "check the step that writes this file");
    return text;
  }

  /** The same rule for what `file()` and its kin read. */
  readingOnce(files: Files): Files {
    const read = (path: string): Uint8Array => {
      const identity = factsOf(isAbsolute(path) ? path : `${files.folder}/${path}`)?.identity;
      return identity ? memo(this.#evaluated, identity, () => files.read(path)) : files.read(path);
    };
    return { ...files, read };
  }

  /** Whether the run has read this file as an input, by whatever path or link. */
  has(identity: string): boolean {
    return this.#named.has(identity) || this.#evaluated.has(identity);
  }

  #read({ path, label, read }: NamedPath): Promise<Uint8Array> {
    if (read) return read();
    return memo(this.#named, factsOf(path)?.identity ?? path, () => readWhole(path, label, MAX_CONFIG_BYTES));
  }
}
