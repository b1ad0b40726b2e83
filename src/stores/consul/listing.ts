import { AccessDenied } from "../../core/errors.ts";
import type { ListCall, Listed } from "../../core/store.ts";
import { archiveOf, archivePrefix, UNLISTED_COPIES } from "../archive.ts";
import type { Client } from "./client.ts";
import { chunkPrefix, parseChunkKey, stemOf, workspaceOf, workspacePrefix } from "./names.ts";

/** The states of the backend at `path`, and their archive copies. */
export async function* list(client: Client, path: string, call: ListCall): AsyncIterable<Listed> {
  const gap = (reason: string): void => call.onGap?.({ location: client.label(path), reason });
  async function keysBelow(prefix: string): Promise<string[]> {
    const { keys, isFiltered } = await client.keys(prefix, call);
    if (isFiltered) gap(`has keys below ${prefix} that the token may not read`);
    return keys;
  }
  const passOver =
    (reason: string) =>
    (error: unknown): string[] => {
      if (!(error instanceof AccessDenied)) throw error;
      gap(reason);
      return [];
    };

  const withDeleted = call.deleted || call.leftovers;
  const others = await keysBelow(workspacePrefix(path));
  // Unlike a listing, this fails for a token that may not read the key. Such a token may be for the other workspaces.
  const main = client.get(path, call).then((entry) => (entry ? [path] : []));
  const keys = new Set([
    ...(await (others.length > 0 ? main.catch(passOver("was left out, since the token may not read it")) : main)),
    ...others,
    ...(await keysBelow(archivePrefix(path)).catch(passOver(UNLISTED_COPIES))),
    ...(withDeleted ? await keysBelow(chunkPrefix(path)) : []),
  ]);
  const stems = withDeleted ? [...keys].flatMap((key) => parseChunkKey(key)?.stem ?? []) : [];
  for (const name of new Set([...keys, ...stems.map((stem) => (stem === stemOf(path) ? path : stem))])) {
    const workspace = workspaceOf(path, archiveOf(name) ?? name);
    if (workspace !== undefined) yield { name, workspace, deleted: !keys.has(name) };
  }
}
