import { TofucryptError } from "./errors.ts";

const CAUSES: ReadonlyMap<string, readonly [cause: string, hint: string]> = new Map([
  ["ENOENT", ["no such file or folder", "check the path; relative paths start at the working folder"]],
  ["ENOTDIR", ["part of the path is not a folder", "check the path"]],
  ["EISDIR", ["it is a folder", "name a file"]],
  ["EEXIST", ["it exists already", "choose another name, or remove it first"]],
  ["ELOOP", ["its links form a loop", "mend or remove the link"]],
  ["EACCES", ["permission denied", "check the owner and mode of the file and its folder"]],
  ["EPERM", ["operation not permitted", "check the owner and mode of the file and its folder"]],
  ["EBUSY", ["another program has it locked", "wait for that program to end, and run the command again"]],
  ["EROFS", ["the file system is read-only", "work on a writable copy"]],
  ["ENOSPC", ["the disk is full", "free some space and run the command again"]],
  ["EDQUOT", ["the disk quota is used up", "free some space and run the command again"]],
  ["EFBIG", ["the file would be too large", "check the file size limit (ulimit -f)"]],
  ["EPIPE", ["the reader closed the pipe", "check the next command in the pipeline"]],
]);

const SHORTAGE_CODE =
  /^(ENOMEM|EAI_MEMORY|Z_MEM_ERROR|ERR_MEMORY_ALLOCATION_FAILED|ERR_\w+_(MALLOC_FAILURE|OUT_OF_MEMORY))$/;
const ENGINE_SHORTAGE = /allocation failed|(failed to|could not) allocate|out of memory/i;

/** The `code` that Node and most SDKs put on their errors. */
export function systemCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}

/** Words a failure to allocate, as "io": it says nothing about the file. Undefined for any other error. */
export function outOfMemory(error: unknown): TofucryptError | undefined {
  // The JavaScript engine's own errors have no code, so only their text tells.
  const fromEngine = error instanceof RangeError && ENGINE_SHORTAGE.test(error.message);
  if (!fromEngine && !SHORTAGE_CODE.test(systemCode(error) ?? "")) return undefined;
  return new TofucryptError("io", "there is not enough memory", {
    hint: "allow the process more memory, or work on fewer files at once with --concurrency 1",
  });
}

/** Words a failed system call, as in "cannot read it: permission denied". Other errors pass unchanged. */
export function ioError(action: string, error: unknown): unknown {
  const shortage = outOfMemory(error);
  if (shortage) return new TofucryptError("io", `cannot ${action}: ${shortage.message}`, shortage);
  const code = systemCode(error);
  if (error instanceof TofucryptError || !code || !/^E[A-Z]+$/.test(code)) return error;
  const [cause, hint] = CAUSES.get(code) ?? [code, "check the disk and run the command again"];
  return new TofucryptError("io", `cannot ${action}: ${cause}`, { hint });
}

export function isMissing(error: unknown): boolean {
  return systemCode(error) === "ENOENT" || systemCode(error) === "ENOTDIR";
}
