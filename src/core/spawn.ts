import type { ChildProcess, SpawnOptions } from "node:child_process";
import type { Environment } from "./plugins.ts";

export interface StartOptions extends Pick<SpawnOptions, "stdio" | "signal" | "detached"> {
  readonly cwd?: string;
  readonly env: Environment;
}

/** Starts a program, whose arguments stay text. As with Node's own, a failure to start is thrown or emitted. */
export type Spawn = (file: string, args: readonly string[], options: StartOptions) => ChildProcess;

/** How every program is started. Most runs start none, so nothing is loaded before. */
export async function loadSpawn(): Promise<Spawn> {
  if (process.platform === "win32") return (await import("./spawn-windows.ts")).spawnOnWindows;
  return (await import("node:child_process")).spawn;
}
