// Preloaded into the npm package's command, which the tests start well over a thousand times. It loads each of the
// command's files with the bytecode that scripts/test.mjs has made, as the executable does.
const { readFileSync } = require("node:fs");
const { basename, dirname, join } = require("node:path");
const { Script } = require("node:vm");

const COMMAND = join(__dirname, "../../dist/command");
const loadAsUsual = require.extensions[".js"];

require.extensions[".cjs"] = (module, path) => {
  if (dirname(path) !== COMMAND) return loadAsUsual(module, path);
  const compiled = join(process.env.TEST_BYTECODE, basename(path));
  const script = new Script(readFileSync(compiled, "utf8"), {
    filename: path,
    cachedData: readFileSync(`${compiled}.bytecode`),
  });
  script.runInThisContext()(module.exports, module.require.bind(module), module, path, COMMAND);
};
