import { constants } from "node:fs";
import { access, open, readFile, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { about, TofucryptError } from "../core/errors.ts";
import { forAll } from "../core/for-all.ts";
import { ioError, isMissing } from "../core/system-error.ts";
import { writeAt } from "../core/write-file.ts";

// Saves edits to configuration files: all of them, or none. Each file is replaced by a rename, so a kill leaves it whole.

export interface FileEdit {
  /** Without links. */
  readonly path: string;
  readonly label: string;
  /** Undefined where there is no file. */
  readonly before: Uint8Array | undefined;
  readonly after: Uint8Array | undefined;
}

/** Throws what saving is sure to throw. A rename would replace a read-only file, which its owner does not want. */
export async function checkWritable(edits: readonly FileEdit[]): Promise<void> {
  await forEach(edits, async ({ path, before }) => {
    await access(dirname(path), constants.W_OK);
    if (before && ((await stat(path)).mode & 0o222) === 0)
      throw new TofucryptError("io", "it is read-only", { hint: "make it writable, and run the command again" });
    if (before) await access(path, constants.W_OK);
  });
}

/**
 * Carries the edits out in their order, in which one file may come twice. If one fails, or `confirm` throws once all
 * are made, the files get their old content back.
 */
export async function saveEdits(edits: readonly FileEdit[], confirm?: () => Promise<void>): Promise<void> {
  const done: FileEdit[] = [];
  try {
    await carryOut(edits, done);
    await confirm?.();
  } catch (error) {
    const undone = done.reverse().map((edit) => ({ ...edit, before: edit.after, after: edit.before }));
    await carryOut(undone, []);
    throw error;
  }
}

async function carryOut(edits: readonly FileEdit[], done: FileEdit[]): Promise<void> {
  const seen = new Set<string>();
  // Fixed names, so that the next run removes what a killed one left. OpenTofu loads no file that begins with a dot.
  const stagingOf = (path: string, turn: number): string =>
    join(dirname(path), `.${basename(path)}.${turn}.tofucrypt-tmp`);
  const staged = edits.map((edit) => ({
    ...edit,
    staging: stagingOf(edit.path, seen.size === seen.add(edit.path).size ? 2 : 1),
  }));
  const clear = (): Promise<void> =>
    forEach(edits, async ({ path }) => {
      for (const turn of [1, 2]) await rm(stagingOf(path, turn), { force: true });
    });
  try {
    await clear();
    await forEach(staged, stage);
    for (const edit of staged) {
      await forEach([edit], async ({ path, staging, before, after }) => {
        const now = await readFile(path).catch((error) => (isMissing(error) ? undefined : Promise.reject(error)));
        if (now && before ? !now.equals(before) : now !== before)
          throw new TofucryptError("conflict", "it changed during the run", { hint: "run the command again" });
        await (after ? rename(staging, path) : rm(path));
      });
      done.push(edit);
    }
  } catch (error) {
    await clear().catch(() => {});
    throw error;
  }
}

async function stage({ path, staging, before, after }: FileEdit & { staging: string }): Promise<void> {
  if (!after) return;
  const old = before && (await stat(path).catch(() => undefined));
  const handle = await open(staging, "wx", old ? 0o600 : 0o666);
  try {
    await writeAt(handle, after, 0);
    // Only root may give a file away, and only root needs to.
    if (old) await handle.chown(old.uid, old.gid).catch(() => {});
    if (old) await handle.chmod(old.mode);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Nothing is still being written when it throws. */
async function forEach<Edit extends FileEdit>(
  edits: readonly Edit[],
  work: (edit: Edit) => Promise<void>,
): Promise<void> {
  await forAll(edits, (edit) =>
    work(edit).catch((error) => Promise.reject(about(edit.label, ioError("write it", error)))),
  );
}
