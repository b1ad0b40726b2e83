// Builds dist/: the command and the library for Node, the library for browsers, and with --types the declarations.
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const manifest = JSON.parse(readFileSync("package.json", "utf8"));

/** Every start needs these, and one file loads faster than their dozens. The rest stays in node_modules. */
const BUNDLED = ["yargs", "fflate", "picomatch", "pbf", "@msgpack/msgpack"];
const packages = Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies });
const common = {
  bundle: true,
  splitting: true,
  format: "esm",
  chunkNames: "[name]-[hash]",
  metafile: true,
  logLevel: "warning",
};

const forNode = {
  ...common,
  outdir: "dist",
  platform: "node",
  target: "node20.19",
  external: packages.filter((name) => !BUNDLED.includes(name)),
  // fflate's entry point for Node loads worker_threads, for an API that we do not use.
  alias: { fflate: "fflate/browser", "string-width": "./src/cli/text-width.ts" },
};

rmSync("dist", { recursive: true, force: true });
const builds = await Promise.all([
  build({ ...forNode, entryPoints: { cli: "src/cli/entry.ts", index: "src/index.ts" } }),
  build({ ...forNode, entryPoints: { quick: "src/cli/entry-quick.ts" } }),
  build({
    ...common,
    entryPoints: { index: "src/browser.ts" },
    outdir: "dist/browser",
    platform: "browser",
    target: "es2023",
  }),
]);
copyFileSync("src/cli/launcher.cjs", manifest.bin.tofucrypt);
chmodSync(manifest.bin.tofucrypt, 0o755);

const inputs = builds.flatMap(({ metafile }) => Object.keys(metafile.inputs));
const bundled = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = [...bundled].sort().map((folder) => {
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  return `${name} (${license})\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : ""}`;
});
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join(`\n${"-".repeat(80)}\n`));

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
