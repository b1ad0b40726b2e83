// Runs the tests: `unit` needs only npm's packages, `interop` the real programs too, and `fuzz` is the generated
// tests of both at length, from a new seed. `executable` is the end-to-end tests of `unit`. It and `interop` run the
// executable, and the others the npm package's command. Further words select files.
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve, sep } from "node:path";
import { whyLeftOut } from "../test/support/platform.mjs";
import { bytecodeOf, wrapped } from "./bytecode.mjs";
import { compileTests } from "./compile-tests.mjs";
import { TEST_EXECUTABLE } from "./executable-name.mjs";

const [suite, ...filters] = process.argv.slice(2);
const isInterop = (path) => path.startsWith("test/interop/");
/** These start the command hundreds of times. `unit` runs them only when a word names them, and `executable` always. */
const LONG =
  /^(test\/(audit-(guide|keys|store)|fuzz\/audit|config-limits|key-groups|late-lock|manifest|recovery|scale|wrappers)|src\/stores\/tfe\/backend)\./;
/** Only a test that hangs should reach it, even on a busy machine. Node 20 applies it to a whole file. */
const TIME_LIMIT_MS = (suite === "fuzz" ? 120 : 15) * 60_000;
const SUITES = {
  unit: (path) => !isInterop(path) && (filters.length > 0 || !LONG.test(path)),
  executable: (path) =>
    !isInterop(path) &&
    (LONG.test(path) || /\b(tofucrypt|startTofucrypt|storeSuite)\(|\bCLI\b/.test(readFileSync(path, "utf8"))),
  interop: isInterop,
  fuzz: (path) => path.includes("fuzz"),
};
const fuzzing = suite === "fuzz" && {
  FUZZ_SEED: process.env.FUZZ_SEED ?? String(randomInt(2 ** 31)),
  FUZZ_FACTOR: process.env.FUZZ_FACTOR ?? "50",
};
if (fuzzing) console.log(`FUZZ_SEED=${fuzzing.FUZZ_SEED} FUZZ_FACTOR=${fuzzing.FUZZ_FACTOR}`);

const chosen = ["test", "src", "key-providers", "methods"]
  .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name.replaceAll(sep, "/")}`))
  .filter((path) => path.endsWith(".test.ts") && SUITES[suite](path))
  .filter((path) => filters.length === 0 || filters.some((filter) => path.includes(filter)));
for (const path of chosen.filter(whyLeftOut)) console.log(`${path} is left out: it ${whyLeftOut(path)}`);
const files = chosen.filter((path) => !whyLeftOut(path));
if (files.length === 0) throw new Error("no test file was found");

const preloads = ["--require", "./test/support/loopback-only.cjs", "--enable-source-maps"];
// The SDKs read the environment, so no real credential, endpoint or proxy of the developer's may be in it.
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^(AWS|GOOGLE|GCLOUD|GCE|CLOUDSDK|ARM|AZURE|BAO|VAULT|TF)_|^PG|_PROXY$/i.test(name),
);
const home = mkdtempSync(join(tmpdir(), "tofucrypt-home-"));
const env = {
  ...Object.fromEntries(inherited),
  ...fuzzing,
  ...(["executable", "interop"].includes(suite) && { TOFUCRYPT_EXECUTABLE: resolve(TEST_EXECUTABLE) }),
  HOME: home,
  ...(process.platform === "win32" && { USERPROFILE: home, APPDATA: home }),
  AWS_EC2_METADATA_DISABLED: "true",
  METADATA_SERVER_DETECTION: "none",
};
mkdirSync(".tools", { recursive: true });
const compiled = mkdtempSync(".tools/tests-");
if (!env.TOFUCRYPT_EXECUTABLE) env.TEST_BYTECODE = precompile("dist/command", resolve(compiled));
const { status } = spawnSync(
  process.execPath,
  [
    ...preloads,
    "--test",
    "--test-reporter=spec",
    `--test-timeout=${TIME_LIMIT_MS}`,
    `--test-concurrency=${["unit", "executable"].includes(suite) ? 3 : 2}`,
    ...(await compileTests(files, compiled)),
  ],
  { stdio: "inherit", env },
);
for (const folder of [home, compiled]) rmSync(folder, { recursive: true });
process.exit(status ?? 1);

/** For test/support/precompiled.cjs. Compiling its code is a third of the time of each start of the command. */
function precompile(from, to) {
  for (const name of readdirSync(from)) {
    const source = wrapped(readFileSync(join(from, name), "utf8"));
    writeFileSync(join(to, name), source);
    writeFileSync(join(to, `${name}.bytecode`), bytecodeOf(source));
  }
  return to;
}
