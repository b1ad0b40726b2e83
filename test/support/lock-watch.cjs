// Preloaded into the command. Each time it takes or releases a local lock, this appends a line to the file LOCK_LOG
// with what happened while the lock was held without its info: each call to the disk, and "WAIT" if it gave up its turn.
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const { basename, dirname, join } = require("node:path");

const { appendFileSync, existsSync, readlinkSync } = fs;
/** By descriptor: the info's path, and the steps of the gap that is open, if one is. */
const held = new Map();
let depth = 0;

function unwatched(work) {
  depth++;
  try {
    return work();
  } finally {
    depth--;
  }
}
const log = (what, steps) => unwatched(() => appendFileSync(process.env.LOCK_LOG, `${what}: ${steps.join(" ")}\n`));

function openGap(lock) {
  const steps = [];
  lock.gap = steps;
  queueMicrotask(() => steps.push("WAIT"));
}

for (const name of Object.keys(fs).filter((key) => key.endsWith("Sync"))) {
  const original = fs[name];
  fs[name] = Object.assign((...args) => {
    if (depth > 0) return original(...args);
    const result = unwatched(() => original(...args));
    for (const lock of held.values()) {
      const hasInfo = existsSync(lock.info);
      if (!lock.gap && !hasInfo && args[0] === lock.info) openGap(lock);
      lock.gap?.push(name);
      if (!lock.gap || !hasInfo) continue;
      log("take", lock.gap);
      lock.gap = undefined;
    }
    return result;
  }, original);
}
syncBuiltinESMExports();

// The executable has its own copy of the addon, so it is caught as it loads.
const { dlopen } = process;
process.dlopen = (module, ...rest) => {
  dlopen(module, ...rest);
  watch(module.exports);
};

function watch(native) {
  const { tryLock, unlock } = native;
  native.tryLock = (descriptor, ...range) => {
    tryLock(descriptor, ...range);
    const path = readlinkSync(`/proc/self/fd/${descriptor}`);
    held.set(descriptor, { info: join(dirname(path), `.${basename(path)}.lock.info`) });
    openGap(held.get(descriptor));
  };

  native.unlock = (descriptor, ...range) => {
    log("release", held.get(descriptor).gap ?? ["WAIT"]);
    held.delete(descriptor);
    unlock(descriptor, ...range);
  };
}

process.on("exit", () => {
  for (const { gap = [] } of held.values()) log("only closed", gap);
});
