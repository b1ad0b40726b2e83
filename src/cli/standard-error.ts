import { Console } from "node:console";
import { Writable } from "node:stream";

/** The real standard error. The command writes here, and not to `process.stderr`. */
export const stderr: NodeJS.WriteStream = process.stderr;

/**
 * Discards what Node and our packages print from now on. Under variables such as NODE_DEBUG, DEBUG and GRPC_TRACE, they
 * print environments, headers and keys. The variables stay set, for the programs that we start.
 */
export function silencePackages(): void {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  Object.defineProperty(process, "stderr", { value: nowhere });
  globalThis.console = new Console(nowhere);
}
