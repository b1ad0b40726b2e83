import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { createServer, type Socket } from "node:net";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import type { Environment } from "../../core/plugins.ts";
import { removePrivate } from "../../core/private-folder.ts";
import { addressOf, type Program, STAND_INS, type TofuAnswer, type TofuCall } from "../../core/stand-in.ts";
import { ioError } from "../../core/system-error.ts";

// Our own program under the names `tofu` and `terraform`. They are links, since a private folder may forbid running
// what lies in it, and a shell script would drop each variable whose name has a dash.

const PROGRAMS: readonly Program[] = ["tofu", "terraform"];
const IS_WINDOWS = process.platform === "win32";
/** The most that macOS allows for the path of a socket. */
const LONGEST_ADDRESS = 103;

export interface StandIns {
  /** The environment in which a bare `tofu` or `terraform` is a stand-in. */
  readonly env: Environment;
  pathOf(program: Program): string;
}

/** `answer` gets each call with the PATH that it would have had without the stand-ins. It must not throw. */
export async function withStandIns<T>(
  { parent, env }: { readonly parent: string; readonly env: Environment },
  answer: (call: TofuCall) => Promise<TofuAnswer>,
  use: (standIns: StandIns) => Promise<T>,
): Promise<T> {
  const name = STAND_INS + randomBytes(12).toString("base64url");
  const folder = join(Buffer.byteLength(addressOf(join(parent, name))) > LONGEST_ADDRESS ? "/tmp" : parent, name);
  const own = await ownProgram();
  const variable = Object.keys(env).find((key) => (IS_WINDOWS ? key.toUpperCase() : key) === "PATH") ?? "PATH";
  // The npm package's command finds Node by the PATH.
  const last = own.length > 1 ? delimiter + dirname(process.execPath) : "";
  const asBefore = (path = ""): string =>
    (last && path.endsWith(last) ? path.slice(0, -last.length) : path).replace(folder + delimiter, "");

  const open = new Set<Socket>();
  const server = createServer((socket) => {
    open.add(socket.on("close", () => open.delete(socket)));
    const lines = createInterface({ input: socket }).on("error", () => {});
    lines.once("line", async (line) => {
      const call = decodeJson(line) as TofuCall;
      if (!isRecord(call) || !isRecord(call.env)) return socket.destroy();
      const answered = await answer({ ...call, env: { ...call.env, [variable]: asBefore(call.env[variable]) } });
      return socket.end(JSON.stringify(answered));
    });
  });
  try {
    try {
      await mkdir(folder, { mode: 0o700 });
      await Promise.all(PROGRAMS.map((program) => link(own, join(folder, program))));
      await once(server.listen(addressOf(folder)), "listening");
    } catch (error) {
      throw ioError(`put a stand-in for tofu in ${dirname(folder)}`, error);
    }
    return await use({
      env: { ...env, [variable]: folder + delimiter + (env[variable] ?? "") + last },
      pathOf: (program) => join(folder, IS_WINDOWS ? `${program}.cmd` : program),
    });
  } finally {
    server.close();
    for (const socket of open) socket.destroy();
    await removePrivate(folder);
  }
}

/** The words that start the command: the single executable, or Node with the package's own file. */
async function ownProgram(): Promise<string[]> {
  if ((await import("node:sea")).isSea()) return [process.execPath];
  try {
    const top = dirname(createRequire(import.meta.url).resolve("tofucrypt/package.json"));
    return [process.execPath, join(top, "dist", "tofucrypt.cjs")];
  } catch {
    throw new TofucryptError("io", "the tofucrypt package was not found, and a wrapper needs its command", {
      hint: "keep the package in node_modules, and leave it out of your bundle",
    });
  }
}

/** Windows lets few users make links, so it gets one script for cmd.exe and one for the shell of Git and Make. */
async function link(own: readonly string[], path: string): Promise<void> {
  if (!IS_WINDOWS) return symlink(own.at(-1) as string, path);
  const words = [...own, "--stand-in", path];
  await writeFile(`${path}.cmd`, `@${words.map((word) => `"${word.replaceAll("%", "%%")}"`).join(" ")} %*\r\n`);
  await writeFile(
    path,
    `#!/bin/sh\nexec ${words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ")} "$@"\n`,
  );
}
