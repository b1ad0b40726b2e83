import { resolve } from "node:path";
import { memo } from "../../core/memo.ts";
import { discover } from "../../inventory/finding/discover.ts";
import { listDeployments } from "../../operations/list.ts";
import { aboutFiles, type ErrorReport } from "../../operations/report.ts";
import { type RewriteResult, type RewriteSummary, rewrite } from "../../operations/rewrite/batch.ts";
import { migrateFile, type Outcome, rotateFile, type Step } from "../../operations/rewrite/steps.ts";
import { batchExit, plural, printFailure, tally } from "../batch-output.ts";
import { type Command, defineCommand, type Invocation, usageError } from "../command.ts";
import {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  KEY_VERSION_FLAG,
  SAME_KEY_FLAG,
  TARGET_FLAG,
  text,
  toggle,
  WRITE_FLAGS,
  YES_FLAG,
} from "../flags.ts";
import { foresee } from "../foresee.ts";
import { deploymentLines } from "../list-text.ts";
import { isInteractive, requireConsent } from "../prompt.ts";
import { runFor, writeCall } from "../run.ts";

const FLAGS = {
  "from-plaintext": toggle("Also encrypt plaintext files. No unencrypted fallback is needed, and enforced may be on"),
  "to-plaintext": toggle("Decrypt the files whose configured method is unencrypted"),
  "backup-dir": text("Before changing a file, save an encrypted copy of it in this folder"),
  ...YES_FLAG,
  ...JSON_FLAG,
  ...KEY_FLAGS,
  ...KEY_VERSION_FLAG,
  ...SAME_KEY_FLAG,
  ...TARGET_FLAG,
  ...FROM_FLAGS,
  ...BACKEND_FLAGS,
  ...WRITE_FLAGS,
  ...BATCH_FLAGS,
} as const;

const MOST_LISTED = 20;
const READERS_HINT =
  "A reader needs a copy of the state's key_provider block, under the same name. See docs/fleets.md#readers-of-a-state";
const CHANGES: readonly Outcome[] = ["encrypted", "rekeyed", "decrypted", "repaired"];

export const migrate: Command = defineCommand({
  name: "migrate",
  operands: "[LOCATION...]",
  summary: "Encrypt every state and plan that is not under the configured key yet",
  flags: FLAGS,
  examples: [
    ["migrate --from-plaintext", "Encrypt every state, backup and plan below this folder"],
    ["migrate --from-passphrase-file old.txt", "Change the passphrase under the same provider name"],
    ["migrate --dry-run", "Exit 2 if anything is left to do"],
  ],
  run: (invocation) => run(invocation, "migrate", migrateFile),
});

export const rotate: Command = defineCommand({
  name: "rotate",
  operands: "[LOCATION...]",
  summary: "Re-encrypt every state and plan with a fresh key",
  flags: FLAGS,
  examples: [
    ["rotate --backup-dir ~/state-backups", "Re-key everything below this folder"],
    ["rotate --yes --json --shard 2/5", "One of five parallel CI jobs"],
  ],
  run: (invocation) => run(invocation, "rotate", rotateFile),
});

async function run(invocation: Invocation<typeof FLAGS>, name: "migrate" | "rotate", step: Step): Promise<number> {
  const { flags, operands, folder, terminal, signal } = invocation;
  if (operands.includes("-")) {
    throw usageError(`${name} rewrites stored files, not standard input`, "use tofucrypt decrypt | tofucrypt encrypt");
  }
  const dryRun = flags["dry-run"] === true;
  const inventory = await runFor(invocation, dryRun ? "reading" : "writing");
  const discovery = await discover(inventory, operands.length > 0 ? operands : ["."], { ...flags, signal });
  const { refs, failures } = discovery;
  const directions = (["from-plaintext", "to-plaintext"] as const).flatMap((flag) =>
    flags[flag] ? [`--${flag}`] : [],
  );
  const options = {
    ...writeCall(invocation, [
      name,
      ...directions,
      ...(flags["backup-dir"] ? ["--backup-dir", flags["backup-dir"]] : []),
    ]),
    concurrency: flags.concurrency,
    fromPlaintext: flags["from-plaintext"],
    toPlaintext: flags["to-plaintext"],
    backupDir: flags["backup-dir"] === undefined ? undefined : resolve(folder, flags["backup-dir"]),
  };
  if (!dryRun && !flags.yes && refs.length > 0 && isInteractive()) {
    const all = (await listDeployments(discovery)).filter(({ states }) => states.length > 0);
    const listed = all
      .slice(0, MOST_LISTED)
      .flatMap((deployment) => deploymentLines(deployment, Math.max(3, Math.floor(MOST_LISTED / all.length))));
    const more =
      all.length > MOST_LISTED
        ? [`and ${all.length - MOST_LISTED} more deployments, which \`tofucrypt list\` shows`]
        : [];
    // Only a file that migrate would change can get a key that it did not have.
    const doubts = await foresee(
      terminal,
      rewrite(inventory, { ...discovery, containers: [] }, migrateFile, { ...options, dryRun: true }),
      refs.length,
    );
    const question = `${name === "migrate" ? "Migrate" : "Rotate"} ${plural(refs.length, "file")} in place?`;
    await requireConsent([...listed, ...more, ...doubts, question], signal);
  }

  const said = new Set<string>();
  const onStranded = (warning: string): void => {
    said.add(warning);
    terminal.warn(warning);
  };
  const results = rewrite(inventory, discovery, step, { ...options, onStranded });
  return invocation.protect(async () => {
    const codes: ErrorReport["code"][] = [];
    let pending = false;
    const notes = new Map<string, string[]>();
    let done = 0;
    terminal.progress(done, refs.length + failures.length);
    for await (const result of results) {
      if (result.type === "summary") {
        terminal.progress();
        await printSummary(invocation, result, notes, said);
        break;
      }
      if (result.error) codes.push(result.error.code);
      pending ||= dryRun && CHANGES.includes(result.outcome);
      for (const note of result.notes) memo(notes, note, () => []).push(result.location);
      await printResult(invocation, result);
      terminal.progress(++done, refs.length + failures.length);
    }
    return batchExit(codes, pending);
  });
}

async function printResult({ flags, terminal }: Invocation<typeof FLAGS>, result: RewriteResult): Promise<void> {
  const { outcome, location, error, from, to } = result;
  if (error) printFailure(terminal, location, error);
  if (flags.json) return terminal.json(result);
  if (error || terminal.quiet) return;
  const pending = flags["dry-run"] && CHANGES.includes(outcome);
  const methods = from && to && from !== to ? ` (${from} -> ${to})` : "";
  await terminal.lines([
    `${(pending ? `would be ${outcome}` : outcome).padEnd(flags["dry-run"] ? 18 : 9)}  ${location}${methods}`,
  ]);
}

async function printSummary(
  { flags, terminal }: Invocation<typeof FLAGS>,
  summary: RewriteSummary,
  notes: ReadonlyMap<string, readonly string[]>,
  said: ReadonlySet<string>,
): Promise<void> {
  for (const warning of summary.warnings) if (!said.has(warning)) terminal.warn(warning);
  if (flags.json) await terminal.json(summary);
  const counts = { ...summary.counts, "not reached": summary.notReached };
  if (!flags.json && !terminal.quiet)
    await terminal.lines([`${summary.dryRun ? "Dry run, nothing was changed. " : ""}${tally(summary.files, counts)}`]);
  for (const [note, locations] of notes) {
    const line = aboutFiles(locations[0] as string, locations.length, note);
    // A doubt about a key is a note of each file, and a warning of the whole run too.
    if (!summary.warnings.some((warning) => warning.endsWith(`: ${note}`))) terminal.warn(line);
  }
  if (said.size > 0) terminal.note(READERS_HINT);
  const { oldVersions, scrubCommand } = summary;
  if (!scrubCommand) return;
  const remain =
    oldVersions === null
      ? "Old versions may remain"
      : `${plural(oldVersions, "old version")} ${oldVersions === 1 ? "remains" : "remain"}`;
  terminal.note(`${remain} in the backend, unchanged. To replace those that are plaintext or need an old key, run:`);
  terminal.note(`  ${scrubCommand}`);
}
