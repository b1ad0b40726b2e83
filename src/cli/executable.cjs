// The main script of the single executable. It loads the command's files from the executable itself, each with the
// bytecode that `npm run package` made for it. Nothing is ever resolved from the disk.
const fs = require("node:fs");
const { homedir, tmpdir } = require("node:os");
const { basename, dirname, join } = require("node:path");
const { getRawAsset } = require("node:sea");
const { Script } = require("node:vm");

const asset = (name) => Buffer.from(getRawAsset(name));
const modules = new Map();

function load(specifier) {
  if (specifier.endsWith(".node")) return loaded("lock.node", loadAddon);
  if (specifier.endsWith(".cjs")) return loaded(basename(specifier), loadScript);
  // In an executable, `require` gives only Node's own modules.
  const builtin = require(specifier);
  return /^(node:)?module$/.test(specifier) ? { ...builtin, createRequire: () => load } : builtin;
}

function loaded(name, fill) {
  if (!modules.has(name)) {
    const module = { exports: {} };
    modules.set(name, module);
    try {
      fill(module, name);
    } catch (error) {
      modules.delete(name);
      throw error;
    }
  }
  return modules.get(name).exports;
}

function loadScript(module, name) {
  const script = new Script(asset(name).toString("latin1"), { filename: name, cachedData: asset(`${name}.bytecode`) });
  script.runInThisContext()(module.exports, load, module, process.execPath, dirname(process.execPath));
}

/** The system loads an addon only from a file, and no other user may be able to replace that file. */
function loadAddon(module, name) {
  if (process.platform !== "linux") return process.dlopen(module, inOwnCache(asset(name)));
  try {
    loadNameless(module, asset(name), tmpdir());
  } catch {
    // A temporary folder may be read-only, or mounted with noexec.
    loadNameless(module, asset(name), homedir());
  }
}

/** The file loses its name before it gets its content, and is loaded by its descriptor. */
function loadNameless(module, content, folder) {
  const path = join(folder, `tofucrypt-${require("node:crypto").randomUUID()}`);
  const descriptor = fs.openSync(path, "wx+", 0o600);
  try {
    fs.unlinkSync(path);
    fs.writeFileSync(descriptor, content);
    process.dlopen(module, `/proc/self/fd/${descriptor}`);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Windows cannot delete a file that is loaded, so each version is kept once, in the user's home. */
function inOwnCache(content) {
  const folder = join(homedir(), ".cache", "tofucrypt");
  const path = join(folder, `lock-${require("node:crypto").createHash("sha256").update(content).digest("hex")}.node`);
  if (fs.existsSync(path) && fs.readFileSync(path).equals(content)) return path;
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.writeFileSync(`${path}.${process.pid}`, content, { mode: 0o600 });
  fs.renameSync(`${path}.${process.pid}`, path);
  return path;
}

load("./launcher.cjs");
