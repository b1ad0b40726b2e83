import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";

/** A CommonJS file as the function that a loader calls. */
export function wrapped(code) {
  return `(function (exports, require, module, __filename, __dirname) {${code}\n})`;
}

/** V8 compiles a function at its first call. Compiling all of them now spares every run that time. */
export function bytecodeOf(source) {
  setFlagsFromString("--no-lazy");
  const script = new Script(source);
  // The bytecode records the flags, and is used only under the same ones.
  setFlagsFromString("--lazy");
  return script.createCachedData();
}
