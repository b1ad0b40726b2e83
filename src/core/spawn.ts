import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import type { Environment } from "./plugins.ts";

export interface StartOptions extends Pick<SpawnOptions, "stdio" | "signal"> {
  readonly cwd?: string;
  readonly env: Environment;
}

/** Starts a program, whose arguments stay text. As with Node's own, a failure to start is thrown or emitted. */
export type Spawn = (file: string, args: readonly string[], options: StartOptions) => ChildProcess;

/** How every program is started. Only Windows needs a library for that, so only Windows waits for one to load. */
export async function loadSpawn(): Promise<Spawn> {
  return process.platform === "win32" ? (await import("./spawn-windows.ts")).spawnOnWindows : spawn;
}
