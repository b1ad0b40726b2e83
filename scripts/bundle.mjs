// What `npm run build` and `npm run package` share: the command with every package in it, and their licences.
import { readdirSync, readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { build, transform } from "esbuild";

export const COMMON = {
  bundle: true,
  splitting: true,
  format: "esm",
  chunkNames: "[name]-[hash]",
  metafile: true,
  logLevel: "warning",
};
export const FOR_NODE = {
  ...COMMON,
  platform: "node",
  target: "node20.19",
  // fflate's entry point for Node loads worker_threads, for an API that we do not use.
  alias: { fflate: "fflate/browser" },
};

/** Packages that would slow each start, or read files that are none of their business. */
const STAND_INS = {
  name: "stand-ins",
  setup({ onResolve }) {
    const standIn = (name) => ({ path: resolve(`src/cli/bundled/${name.replace("/sync", "")}.ts`) });
    onResolve({ filter: /^(string-width|y18n|escalade\/sync)$/ }, ({ path }) => standIn(path));
    onResolve({ filter: /^(assert|\.+\/argsert\.js)$/ }, ({ importer }) =>
      /node_modules.yargs[\\/]/.test(importer) ? standIn("yargs-checks") : undefined,
    );
    onResolve({ filter: /^fflate$/ }, ({ importer }) =>
      importer.endsWith("plan-archive.ts") ? standIn("fflate") : undefined,
    );
  },
};

/**
 * The command as CommonJS files by their names, which load faster than ES modules, and each only when it is needed.
 * esbuild splits only ES modules, so they are converted afterwards.
 */
export async function bundleCommand() {
  const options = {
    ...FOR_NODE,
    outdir: "command",
    outExtension: { ".js": ".cjs" },
    write: false,
    // The ES builds of the SDKs let esbuild leave out the calls that we never make.
    mainFields: ["module", "main"],
    minifySyntax: true,
    minifyWhitespace: true,
    legalComments: "none",
    plugins: [STAND_INS],
  };
  const builds = await Promise.all([
    build({ ...options, entryPoints: { cli: "src/cli/entry.ts" } }),
    build({ ...options, entryPoints: { quick: "src/cli/entry-quick.ts" } }),
    build({ ...options, entryPoints: { "stand-in": "src/cli/entry-stand-in.ts" } }),
  ]);
  const conversion = {
    format: "cjs",
    minifyWhitespace: true,
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "__location.url" },
    banner: '"use strict";const __location={get url(){return require("node:url").pathToFileURL(__filename).href}};',
  };
  const files = await Promise.all(
    builds
      .flatMap(({ outputFiles }) => outputFiles)
      .map(async ({ path, text }) => [basename(path), (await transform(text, conversion)).code]),
  );
  return { files: new Map(files), builds };
}

/** The packages of which these builds hold code, each with the text of its licence. */
export function packagesIn(builds, more = []) {
  const inputs = builds
    .flatMap(({ metafile }) => Object.values(metafile.outputs))
    .flatMap((output) => Object.keys(output.inputs));
  const folders = inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  const packages = [...new Set([...folders, ...more])].map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    const notices = readdirSync(folder).filter((entry) => /^(licen[cs]e|notice)/i.test(entry));
    const text = notices.map((file) => readFileSync(`${folder}/${file}`, "utf8")).join("\n");
    return [`${name}@${version}`, { name, version, license, text }];
  });
  return [...new Map(packages.sort(([a], [b]) => (a < b ? -1 : 1))).values()];
}

export function licencesOf(packages) {
  return packages
    .map(({ name, version, license, text }) => `${name} ${version} (${license})\n\n${text}`)
    .join(`\n${"-".repeat(80)}\n`);
}
