#!/usr/bin/env node
const words = process.argv.slice(2);
// A wrapper that is being observed starts this program through a link, or on Windows through a script that names it.
const link = [process.argv0, process.argv[1]].find((path) => /(^|\/)(tofu|terraform)$/.test(path));
if (link) require("./command/stand-in.cjs").standIn(link, words);
else if (words[0] === "--stand-in") require("./command/stand-in.cjs").standIn(words[1], words.slice(2));
else {
  // The size of libuv's thread pool is fixed at its first use. Each core gets a thread for key derivations, and some
  // are left over for files.
  process.env.UV_THREADPOOL_SIZE ??= String(Math.min(require("node:os").availableParallelism() + 3, 1024));
  require(`./command/${words[0] === "inspect" || words.join() === "--version" ? "quick" : "cli"}.cjs`);
}
