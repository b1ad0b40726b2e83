import { closeSync, fstatSync } from "node:fs";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";

const PAUSE_MS = 20;
const PAUSES = 25;

/** Ends the process with `status`, or as `signal` would have. */
export async function exit(status: number, signal: NodeJS.Signals | undefined): Promise<never> {
  if (signal && (await isStuckOnFile())) {
    // Node's exit waits for that call. The signal's own action does not, and a shell reports the same status.
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  for (const descriptor of [0, 1, 2]) closeIfHungUp(descriptor);
  process.exit(signal ? 128 + constants.signals[signal] : status);
}

/** Whether a call to the file system does not return, such as a write to a named pipe that nobody reads. */
async function isStuckOnFile(): Promise<boolean> {
  for (let pause = 0; pause < PAUSES; pause++) {
    if (!process.getActiveResourcesInfo().some((name) => name.startsWith("FSReq"))) return false;
    await sleep(PAUSE_MS);
  }
  return true;
}

/** As it exits, Node restores the modes of a terminal that is still open, and aborts if that terminal has hung up. */
function closeIfHungUp(descriptor: number): void {
  try {
    if (fstatSync(descriptor).isCharacterDevice() && !isatty(descriptor)) closeSync(descriptor);
  } catch {
    // It is closed already.
  }
}
