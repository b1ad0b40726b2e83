import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ioError } from "./system-error.ts";

/** A private file that exists while `use` runs. It is not for secrets, since a crash leaves it behind. */
export async function withTemporaryFile<T>(text: string, use: (path: string) => Promise<T>): Promise<T> {
  const failed = (error: unknown): Promise<never> => Promise.reject(ioError(`write a file in ${tmpdir()}`, error));
  const folder = await mkdtemp(join(tmpdir(), "tofucrypt-file-")).catch(failed);
  try {
    const path = join(folder, "file");
    await writeFile(path, text).catch(failed);
    return await use(path);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
