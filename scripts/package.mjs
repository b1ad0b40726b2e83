// Builds release/tofucrypt-OS-ARCH: the Node that runs this script, with the command inside it.
// Beside it go NAME.licenses.txt and NAME.packages.txt. With --for-tests it builds the one that the tests run.
import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { inject } from "postject";
import { bundleCommand, licencesOf, packagesIn } from "./bundle.mjs";
import { bytecodeOf, wrapped } from "./bytecode.mjs";
import { EXECUTABLE, isReleaseNode, RELEASE_NODE, TEST_EXECUTABLE } from "./executable-name.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const LOCK_PACKAGE = "node_modules/fs-native-extensions";
/** Node looks for an embedded program only if the digit after this text, in its own code, is 1. */
const FUSE = "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2";
const isForTests = process.argv.includes("--for-tests");
const output = isForTests ? TEST_EXECUTABLE : EXECUTABLE;

function nodeLicence() {
  const places = ["LICENSE", "../LICENSE", "../share/doc/node/LICENSE", "../share/doc/nodejs/copyright"];
  const path = places.map((place) => join(dirname(process.execPath), place)).find(existsSync);
  return path ? readFileSync(path, "utf8") : `See https://github.com/nodejs/node/blob/${process.version}/LICENSE\n`;
}

/**
 * conda-forge's Node is a small program that loads libnode, and also looks for it in lib/ beside itself. The fuse is in
 * that library, so lib/ gets a copy with the fuse set, and links to the libraries that it needs.
 */
function copySharedNode(binary) {
  const [from, to] = [join(dirname(process.execPath), "../lib"), join(dirname(output), "lib")];
  const names = existsSync(from) ? readdirSync(from).filter((name) => name.includes(".so")) : [];
  const libnode = names.find((name) => name.startsWith("libnode.so."));
  if (!libnode) throw new Error("This Node loads libnode from the system. Build with a Node from nodejs.org.");
  rmSync(to, { recursive: true, force: true });
  mkdirSync(to);
  for (const name of names.filter((each) => each !== libnode)) symlinkSync(join(from, name), join(to, name));
  const code = readFileSync(join(from, libnode));
  code.write("1", code.indexOf(`${FUSE}:0`) + FUSE.length + 1);
  writeFileSync(join(to, libnode), code);
  // postject refuses a file without a fuse.
  appendFileSync(binary, `${FUSE}:0`);
  console.error(`This Node is not a single file, so the executable needs ${to}. Do not publish it.`);
}

if (!isReleaseNode)
  console.error(
    `Releases embed Node ${RELEASE_NODE}, and this is Node ${process.versions.node}, which we do not support in an ` +
      "executable. That file obeys NODE_OPTIONS, and may lack Node's security fixes. Do not publish it.",
  );

const { files, builds } = await bundleCommand();
files.set("launcher.cjs", readFileSync("src/cli/launcher.cjs", "utf8").replace(/^#!.*/, ""));

mkdirSync(dirname(output), { recursive: true });
const work = mkdtempSync("release/work-");
try {
  const assets = {
    "lock.node": `${LOCK_PACKAGE}/prebuilds/${process.platform}-${process.arch}/fs-native-extensions.node`,
  };
  for (const [name, code] of files) {
    // The executable reads one byte to a character. esbuild escapes all others, except in regular expressions.
    const ascii = code.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
    const source = wrapped(ascii);
    for (const [asset, content] of [
      [name, source],
      [`${name}.bytecode`, bytecodeOf(source)],
    ]) {
      assets[asset] = join(work, asset);
      writeFileSync(assets[asset], content);
    }
  }
  const [config, blob, binary] = ["sea.json", "sea.blob", "binary"].map((name) => join(work, name));
  const settings = { main: "src/cli/executable.cjs", output: blob, disableExperimentalSEAWarning: true, assets };
  if (isReleaseNode && !isForTests) settings.execArgvExtension = "none";
  writeFileSync(config, JSON.stringify(settings));
  execFileSync(process.execPath, ["--experimental-sea-config", config], { stdio: "pipe" });

  const codesign = (...args) => process.platform === "darwin" && execFileSync("codesign", [...args, binary]);
  copyFileSync(process.execPath, binary);
  chmodSync(binary, 0o755);
  if (process.config.variables.node_shared) copySharedNode(binary);
  codesign("--remove-signature");
  await inject(binary, "NODE_SEA_BLOB", readFileSync(blob), {
    sentinelFuse: FUSE,
    machoSegmentName: "NODE_SEA",
  });
  codesign("--sign", "-");
  renameSync(binary, output);
} finally {
  rmSync(work, { recursive: true });
}

const node = { name: "node", version: process.versions.node, license: "MIT", text: nodeLicence() };
const packages = [node, ...packagesIn(builds, [LOCK_PACKAGE])];
const stem = output.replace(/\.exe$/, "");
writeFileSync(`${stem}.licenses.txt`, `tofucrypt\n\n${readFileSync("LICENSE", "utf8")}\n${licencesOf(packages)}`);
writeFileSync(
  `${stem}.packages.txt`,
  packages.map(({ name, version, license }) => `${name} ${version} ${license}\n`).join(""),
);
console.log(`${output} ${execFileSync(output, ["--version"], { encoding: "utf8" }).trim()}`);
