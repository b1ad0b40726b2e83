import { closeSync, fstatSync, openSync, readdirSync, readSync, realpathSync, type Stats, statSync } from "node:fs";
import { isAbsolute, resolve, sep } from "node:path";
import { TofucryptError } from "../core/errors.ts";
import { checkSize, MAX_CONFIG_BYTES } from "../core/limits.ts";
import { pipeWait } from "../core/pipe-wait.ts";
import type { Environment } from "../core/plugins.ts";
import { systemCode } from "../core/system-error.ts";
import { Unsupported, ValueError } from "../hcl/errors.ts";
import type { Files } from "../hcl/functions/contract.ts";

const CHUNK_BYTES = 64 * 1024;

/** The real disk, for HCL's filesystem functions. `folder` stands for OpenTofu's working folder. */
export function nodeFiles(folder: string, env: Environment): Files {
  const root = resolve(folder);
  // Not `resolve`: the system must interpret a leading "..", since the folder may be reached through a link.
  const locate = (path: string): string => (isAbsolute(path) ? path : `${root}${sep}${path}`);
  return {
    folder: workingFolder(root, env.PWD).replaceAll(sep, "/"),
    home: env.HOME || (process.platform === "win32" ? env.USERPROFILE : undefined) || undefined,
    kind(path: string): ReturnType<Files["kind"]> {
      try {
        return kindOf(statSync(locate(path)));
      } catch (error) {
        if (systemCode(error) === "ENOENT") return undefined;
        throw failure("the path cannot be examined", error);
      }
    },
    read(path: string): Uint8Array {
      try {
        const read = (): Uint8Array => readCapped(locate(path));
        return kindOf(statSync(locate(path))) === "other" ? pipeWait.blocking(read) : read();
      } catch (error) {
        if (error instanceof TofucryptError || error === pipeWait.signal?.reason) throw error;
        throw failure(
          systemCode(error) === "ENOENT" ? "no file exists at that path" : "the file cannot be read",
          error,
        );
      }
    },
    list(path: string): string[] {
      try {
        return readdirSync(locate(path));
      } catch (error) {
        if (systemCode(error) === "ENOENT" || systemCode(error) === "ENOTDIR") return [];
        throw failure("the folder cannot be listed", error);
      }
    },
  };
}

/** As Go reports it: the shell's spelling if that names this folder, and otherwise with links resolved. */
function workingFolder(root: string, shellFolder: string | undefined): string {
  const real = realPath(root) ?? root;
  return shellFolder?.startsWith("/") && realPath(shellFolder) === real ? shellFolder : real;
}

function realPath(path: string): string | undefined {
  try {
    return realpathSync(path);
  } catch {
    return undefined;
  }
}

function kindOf(stats: Stats): "file" | "folder" | "other" {
  return stats.isFile() ? "file" : stats.isDirectory() ? "folder" : "other";
}

/** Counts while it reads, because pipes and devices report no size. */
function readCapped(path: string): Uint8Array {
  const descriptor = openSync(path, "r");
  try {
    const chunks: Uint8Array[] = [];
    let total = 0;
    for (const { size } = fstatSync(descriptor); ; ) {
      checkSize("a file that the configuration reads", Math.max(size, total), MAX_CONFIG_BYTES);
      const chunk = new Uint8Array(CHUNK_BYTES);
      const length = readSync(descriptor, chunk);
      if (length === 0) return Buffer.concat(chunks);
      chunks.push(chunk.slice(0, length));
      total += length;
    }
  } finally {
    closeSync(descriptor);
  }
}

/** What OpenTofu would meet as well. A passing fault, such as EIO or EMFILE, must not steer `try` to another key. */
const LASTING = ["ENOENT", "ENOTDIR", "EISDIR", "EACCES", "EPERM", "ELOOP", "ENAMETOOLONG", "ERR_INVALID_ARG_VALUE"];

/** Keeps only the code, since Node's message quotes the path. */
function failure(message: string, error: unknown): Error {
  const code = systemCode(error) ?? "unknown error";
  return new (LASTING.includes(code) ? ValueError : Unsupported)(`${message} (${code})`);
}
