// Preloaded under Wine, for the rules of Windows that Wine does not keep:
// - nothing can be renamed over a file that is open;
// - a locked file can be read only through the descriptor that holds the lock;
// - as in libuv 1.49 and 1.50, a path's `dev` has more bits than a descriptor's.
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const { basename, dirname, join } = require("node:path");

const { existsSync, fstatSync, statSync, openSync, promises } = fs;
const { open, rename, stat, readFile } = promises;
const handles = new Set();

const idAt = (path) => statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;
const idOf = (descriptor) => fstatSync(descriptor, { bigint: true }).ino;
const refusal = (code) => Object.assign(new Error(`${code}, as on Windows`), { code });

/** The info beside a file shows its lock, in this process or another. */
function checkReadable(path) {
  if (typeof path === "string" && existsSync(join(dirname(path), `.${basename(path)}.lock.info`)))
    throw refusal("EBUSY");
}

const isForReading = (flags) => flags === "r" || (typeof flags === "number" && (flags & 3) === fs.constants.O_RDONLY);
fs.openSync = (path, flags, ...rest) => {
  if (isForReading(flags)) checkReadable(path);
  return openSync(path, flags, ...rest);
};
promises.readFile = async (path, ...rest) => {
  checkReadable(path);
  return readFile(path, ...rest);
};
promises.open = async (path, flags, ...rest) => {
  if (isForReading(flags)) checkReadable(path);
  const handle = await open(path, flags, ...rest);
  handles.add(handle);
  return handle;
};
promises.rename = async (from, to) => {
  if ([...handles].some(({ fd }) => fd >= 0 && idOf(fd) === idAt(to))) throw refusal("EPERM");
  return rename(from, to);
};
promises.stat = async (path, options) => {
  const stats = await stat(path, options);
  stats.dev += options?.bigint ? 7n << 32n : 7 * 2 ** 32;
  return stats;
};
syncBuiltinESMExports();
