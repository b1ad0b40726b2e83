import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { EXECUTABLE } from "../scripts/executable-name.mjs";
import { tool } from "../scripts/tools.mjs";
import { BASE_ENV, folderWith, ROOT } from "../test/support/run.ts";

/** How far away a mock service is. */
export const LATENCY_MS = 25;

const scratch = folderWith();
/** The whole environment of a measured process: no NODE_EXTRA_CA_CERTS, and no preload. */
const { NODE_OPTIONS: _, ...ENV } = BASE_ENV;

/** TOFUCRYPT_EXECUTABLE names another build, such as an earlier release. */
export const ours = (...args) => [process.env.TOFUCRYPT_EXECUTABLE ?? join(ROOT, EXECUTABLE), ...args];
export const fromNpm = (...args) => [process.execPath, join(ROOT, "dist/tofucrypt.cjs"), ...args];
export const theirs = (...args) => [tool("tofu-1.11.5"), ...args];

/** Runs one whole process under GNU time. Its standard output goes to the file `output`. */
export async function measure(command, cwd, { env = {}, status: expected = 0 } = {}) {
  const [output, errors, usage] = ["output", "errors", "usage"].map((name) => join(scratch, name));
  const stdio = ["ignore", openSync(output, "w"), openSync(errors, "w")];
  const started = performance.now();
  const child = spawn(tool("time"), ["-q", "-f", "%M %U %S", "-o", usage, ...command], {
    cwd,
    env: { ...ENV, TF_INPUT: "0", ...env },
    stdio,
  });
  const status = await new Promise((resolve) => child.on("exit", resolve));
  const seconds = (performance.now() - started) / 1000;
  for (const descriptor of stdio.slice(1)) closeSync(descriptor);
  if (status !== expected) throw new Error(`${command.join(" ")} exited ${status}:\n${readFileSync(errors, "utf8")}`);
  const [kib, user, system] = readFileSync(usage, "utf8").split(" ").map(Number);
  return { seconds, cpu: user + system, mib: kib / 1024, output, errors };
}

/** Runs the jobs in turn, `runs` times over, and gives each one's median time and peak memory. */
export async function medians(runs, ...jobs) {
  const samples = jobs.map(() => []);
  for (let run = 0; run < runs; run++) {
    for (const [i, job] of jobs.entries()) samples[i].push(await job());
  }
  const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
  return samples.map((all) => ({
    seconds: median(all.map(({ seconds }) => seconds)),
    cpu: median(all.map(({ cpu }) => cpu)),
    mib: median(all.map(({ mib }) => mib)),
  }));
}

export const summaryOf = ({ output }) => JSON.parse(readFileSync(output, "utf8").trimEnd().split("\n").at(-1));
export const cost = ({ seconds, mib }) => `${seconds.toFixed(seconds < 10 ? 2 : 1)} s, ${Math.round(mib)} MiB`;
export const ratio = (a, b) => (a / b).toFixed(2);
