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
  const content = asset(name);
  const isLinux = process.platform === "linux";
  // A temporary folder may be full, read-only, or mounted with noexec.
  const folders = isLinux ? [tmpdir(), homedir()] : [join(homedir(), ".cache", "tofucrypt")];
  const attempts = [];
  for (const folder of new Set(folders)) {
    try {
      return isLinux ? loadNameless(module, content, folder) : process.dlopen(module, inOwnCache(content, folder));
    } catch (error) {
      attempts.push({ folder, error });
    }
  }
  // stores/local/native-lock.ts words these.
  throw Object.assign(new Error("the addon was not unpacked"), { attempts });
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
function inOwnCache(content, folder) {
  const path = join(folder, `lock-${require("node:crypto").createHash("sha256").update(content).digest("hex")}.node`);
  if (fs.existsSync(path) && fs.readFileSync(path).equals(content)) return path;
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.writeFileSync(`${path}.${process.pid}`, content, { mode: 0o600 });
  fs.renameSync(`${path}.${process.pid}`, path);
  return path;
}

load("./launcher.cjs");
