#!/usr/bin/env node
// The size of libuv's thread pool is fixed at its first use. Each core gets a thread for key derivations, and some are
// left over for files.
process.env.UV_THREADPOOL_SIZE ??= String(Math.min(require("node:os").availableParallelism() + 3, 1024));
// grpc-js would print a proxy's failures beside our own message.
process.env.GRPC_VERBOSITY ??= "NONE";
const words = process.argv.slice(2);
require(`./command/${words[0] === "inspect" || words.join() === "--version" ? "quick" : "cli"}.cjs`);
