// Builds dist/: the command and the library for Node, the library for browsers, and with --types the declarations.
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { bundleCommand, COMMON, FOR_NODE, licencesOf, packagesIn } from "./bundle.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const manifest = JSON.parse(readFileSync("package.json", "utf8"));

/** The library loads faster with these in its own files. The rest stays in node_modules. */
const BUNDLED = ["fflate", "picomatch", "pbf", "@msgpack/msgpack"];
const packages = Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies });
const external = packages.filter((name) => !BUNDLED.includes(name));

rmSync("dist", { recursive: true, force: true });
const [command, ...libraries] = await Promise.all([
  bundleCommand(),
  build({ ...FOR_NODE, entryPoints: { index: "src/index.ts" }, outdir: "dist", external }),
  build({
    ...COMMON,
    entryPoints: { index: "src/browser.ts" },
    outdir: "dist/browser",
    platform: "browser",
    target: "es2023",
  }),
]);
mkdirSync("dist/command");
for (const [name, code] of command.files) writeFileSync(`dist/command/${name}`, code);
copyFileSync("src/cli/launcher.cjs", manifest.bin.tofucrypt);
chmodSync(manifest.bin.tofucrypt, 0o755);
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", licencesOf(packagesIn([...command.builds, ...libraries])));

if (process.argv.includes("--types")) {
  const flags = [
    "--noEmit",
    "false",
    "--declaration",
    "--emitDeclarationOnly",
    "--rootDir",
    ".",
    "--outDir",
    "dist/types",
  ];
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], { stdio: "inherit" });
}
