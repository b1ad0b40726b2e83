import { about } from "../core/errors.ts";
import type { NamedPath } from "../core/given-path.ts";
import { MAX_STORED_BYTES } from "../core/limits.ts";
import { readWhole } from "../core/read-file.ts";
import { checkWhole } from "../stores/local/overwrite.ts";

/** A file on this machine, with no configuration. Throws for one that an interrupted rewrite has torn. */
export async function readLocalFile({ path, label }: NamedPath): Promise<Uint8Array> {
  const bytes = await readWhole(path, label, MAX_STORED_BYTES);
  await checkWhole(path, bytes).catch((error) => Promise.reject(about(label, error)));
  return bytes;
}
