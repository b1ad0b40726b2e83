import { existsSync } from "node:fs";
import { dirname, relative, sep } from "node:path";
import { MAX_STORED_BYTES } from "../../../core/limits.ts";
import { readStream } from "../../../core/read-file.ts";
import { type GitPlace, gitIn } from "./git.ts";

/** A file as a commit has it. Undefined if there is no such commit or file, or no repository. */
export async function committedFile(
  place: Omit<GitPlace, "folder">,
  path: string,
  commit: string,
): Promise<Uint8Array | undefined> {
  if (!/^\w[^:\s]*$/.test(commit)) return undefined;
  // The file's folder may be gone from the work tree too.
  let folder = dirname(path);
  while (!existsSync(folder) && folder !== dirname(folder)) folder = dirname(folder);
  const name = `${commit}:./${relative(folder, path).split(sep).join("/")}`;
  const startGit = await gitIn({ ...place, folder });
  const { child, failure } = startGit(["cat-file", "blob", name]);
  child.stdin?.end();
  const [bytes, error] = await Promise.all([readStream(child.stdout, MAX_STORED_BYTES), failure]);
  return error ? undefined : bytes;
}
