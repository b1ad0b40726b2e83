import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { tool } from "../../scripts/tools.mjs";
import { BASE_ENV, folderWith, NPM_CLI, ok, ROOT, run } from "./run.ts";

/** Wine's drive Z: is the root folder. */
export const windowsPath = (path) => `Z:${path.replaceAll("/", "\\")}`;

/** A new Windows with conda-forge's Node on its PATH, after the folder `programs`. */
export async function startWine(programs) {
  const node = tool("node-windows");
  const preloads = ["loopback-only.cjs", "windows-rules.cjs"].map((name) => join(ROOT, "test/support", name));
  const settings = {
    WINEPREFIX: folderWith(),
    WINEDEBUG: "-all",
    // Without this, Wine offers to download .NET and a browser.
    WINEDLLOVERRIDES: "mscoree,mshtml=",
    WINEPATH: [programs, dirname(node)].map(windowsPath).join(";"),
    LC_ALL: "C.UTF-8",
    NODE_OPTIONS: preloads.map((path) => `--require ${JSON.stringify(windowsPath(path))}`).join(" "),
  };

  /** Windows Node cannot use a Unix pipe as a standard stream, so those are files. */
  async function wine(args, { cwd, env } = {}) {
    const streams = folderWith({ in: "", out: "", err: "" });
    const stdio = ["in", "out", "err"].map((name) => openSync(join(streams, name), "r+"));
    const [status] = await once(spawn("wine", args, { cwd, env: { ...BASE_ENV, ...settings, ...env }, stdio }), "exit");
    for (const descriptor of stdio) closeSync(descriptor);
    const [out, err] = ["out", "err"].map((name) => readFileSync(join(streams, name), "utf8"));
    return { status, out, err };
  }

  await ok(wine(["winecfg", "-v", "win10"]));
  return {
    prefix: settings.WINEPREFIX,
    tofucrypt: (args, options) => wine([node, windowsPath(NPM_CLI), ...args], options),
    /** Ends the processes of this prefix, and no other. */
    stop: () => run("wineserver", ["-k"], { env: settings }),
  };
}
