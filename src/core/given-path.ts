import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { toUtf8 } from "./bytes.ts";

/** A file by its absolute path, and by the name that messages give it. */
export interface NamedPath {
  readonly path: string;
  readonly label: string;
  /** Gives the content of a file that exists only in memory. */
  readonly read?: (() => Promise<Uint8Array>) | undefined;
  /** A wrapper made it for one call of `tofu`, so an edit to it would not last. */
  readonly isGenerated?: boolean | undefined;
}

const CONTENTS = /[\n"{}]|\s=|=\s/;
const KNOWN_ENDING = /(\.(tf|tofu|tfvars|tfbackend|tfstate|backup|hcl|json|txt|zip|html|enc)|tfplan)$/;
/** OpenTofu takes no shorter one. */
const PASSPHRASE_BYTES = 16;

/**
 * A path that the user gave for `what`, such as "--config". People paste a file's contents or a passphrase in its
 * place, so text that names nothing is quoted only if it clearly is a path.
 */
export function givenPath(folder: string, text: string, what: string): NamedPath {
  const path = resolve(folder, text);
  const [firstFolder] = /^[/\\]?[^/\\]+(?=[/\\])/.exec(text) ?? [];
  const isHarmless =
    toUtf8(text).length < PASSPHRASE_BYTES ||
    KNOWN_ENDING.test(text) ||
    (firstFolder !== undefined && existsSync(resolve(folder, firstFolder)));
  const isPath = existsSync(path) || (isHarmless && !CONTENTS.test(text));
  return { path, label: isPath ? text : `the path given for ${what} (not shown, since it may be a secret)` };
}
