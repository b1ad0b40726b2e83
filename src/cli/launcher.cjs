#!/usr/bin/env node
// CommonJS, because loading an ES module starts libuv's thread pool, whose size is then fixed. Each core gets a thread
// for key derivations, and some are left over for files.
process.env.UV_THREADPOOL_SIZE ??= String(Math.min(require("node:os").availableParallelism() + 3, 1024));
// grpc-js would print a proxy's failures beside our own message.
process.env.GRPC_VERBOSITY ??= "NONE";
const words = process.argv.slice(2);
import(words[0] === "inspect" || words.join() === "--version" ? "./quick.js" : "./cli.js");
