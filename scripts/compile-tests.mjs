// Compiles test files ahead of a run. A loader would do it again in each test's process, at a second apiece.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

/** Each module goes on finding its data from where its source is. */
const keepLocations = {
  name: "keep-locations",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.(ts|mjs)$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replaceAll("import.meta.url", JSON.stringify(pathToFileURL(path))),
      loader: "ts",
    })),
};

/** Gives the compiled paths. `outdir` must lie in the project, so that its packages are found. */
export async function compileTests(files, outdir) {
  await build({
    entryPoints: files,
    outbase: ".",
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    packages: "external",
    sourcemap: true,
    sourcesContent: false,
    plugins: [keepLocations],
    logLevel: "warning",
  });
  return files.map((file) => `${outdir}/${file.replace(/\.ts$/, ".js")}`);
}
