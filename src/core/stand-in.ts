import { basename, join } from "node:path";

// What a stand-in for `tofu` and the run that made it say to each other: one line of JSON each way.

/** A folder of stand-ins begins with this. */
export const STAND_INS = "tofucrypt-stand-ins-";

export type Program = "tofu" | "terraform";

/** It holds secrets. */
export interface TofuCall {
  readonly program: Program;
  readonly words: readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string | undefined>>;
  /** By path, in base64: the files among its words that only its own process can read, as `<(sops -d ...)` makes. */
  readonly piped: Readonly<Record<string, string>>;
}

export interface TofuAnswer {
  readonly status: number;
  readonly stdout?: string;
  readonly stderr?: string;
}

/** Where the run that made this folder listens. */
export function addressOf(folder: string): string {
  return process.platform === "win32" ? `\\\\.\\pipe\\${basename(folder)}` : join(folder, "socket");
}
