import { primitives } from "../../src/core/primitives/node.ts";
import { RunLocks } from "../../src/core/run-locks.ts";
import { Runtime } from "../../src/core/runtime.ts";
import { recognise } from "../../src/format/recognise.ts";
import { discover } from "../../src/inventory/finding/discover.ts";
import { locate } from "../../src/inventory/finding/locate.ts";
import { audit } from "../../src/operations/audit/audit.ts";
import { rewrite } from "../../src/operations/rewrite/rewrite.ts";
import { openRun } from "../../src/operations/run.ts";
import { builtinBackends, builtinPlugins } from "../../src/plugins.ts";
import { toPrimary } from "../../src/preflight/goals/rewrite.ts";
import { BASE_ENV, folderWith } from "./run.ts";

/** A run in this process. `engine` has the working folder's keys, and `slot` the store and name of a location. */
export function runIn(folder, { env, ...options } = {}) {
  const builtin = { plugins: builtinPlugins, backends: builtinBackends };
  const opened = openRun({ folder, cwd: folder, ...builtin, ...options, env: { ...BASE_ENV, ...env } });
  return {
    opened,
    engine: async () => (await (await opened).deployments.working()).keys(),
    slot: async (location = ".") => (await locate(await opened, location, "reading", {})).slot,
    close: async () => (await opened).close(),
  };
}

/** What a plug-in or a backend is given, for tests that make one themselves. Close the runtime afterwards. */
export const runtimeWith = (env) => new Runtime({ plugins: builtinPlugins, primitives, env: { ...BASE_ENV, ...env } });

/** An in-process engine on a new folder with `files`. */
export const engineFor = (files, options) => runIn(folderWith(files), options).engine();

export const file = (content) => recognise(Buffer.from(content));

export const sealWith = async (files, content, options) =>
  Buffer.from(await (await engineFor(files, options)).encrypt(file(content)));

/** The native primitives, with a record of each derivation. */
export function countingPrimitives() {
  const derivations = [];
  const pbkdf2 = (password, parameters) => {
    derivations.push(parameters);
    return primitives.pbkdf2(password, parameters);
  };
  return { derivations, primitives: { ...primitives, pbkdf2 } };
}

/** Runs a batch operation in this process. `keys` are the run's options, and `files` has each result by its location. */
async function batch(operation, folder, { locations = ["."], keys, ...options }) {
  const run = await runIn(folder, keys).opened;
  const results = [];
  try {
    const call = { ...options, locks: new RunLocks() };
    for await (const result of operation(run, await discover(run, locations, options), call)) results.push(result);
  } finally {
    await run.close();
  }
  const summary = results.pop();
  const files = Object.fromEntries(results.map((result) => [result.location, result]));
  const each = (pick) => Object.fromEntries(results.map((result) => [result.location, pick(result)]));
  return { summary, files, each, outcomes: each((result) => result.outcome ?? result.status) };
}

export const auditIn = (folder, options = {}) => batch(audit, folder, options);
export const rewriteIn = (folder, goal, options) =>
  batch((run, found, call) => rewrite(run, found, goal, call), folder, options);
export const migrateIn = (folder, options = {}) =>
  rewriteIn(folder, toPrimary({ fromPlaintext: true, ...options }, false), options);
export const rotateIn = (folder, options = {}) => rewriteIn(folder, toPrimary(options, true), options);
