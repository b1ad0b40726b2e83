import type { ErrorReport } from "../core/error-report.ts";
import { TofucryptError } from "../core/errors.ts";
import { type Finding, fails } from "../core/findings.ts";
import type { Ending, Preview } from "../operations/batch.ts";
import { batchExit, FailurePrinter, someOf } from "./batch-output.ts";
import { EXIT } from "./command.ts";
import { FindingPrinter } from "./findings.ts";
import { keyLines } from "./list-text.ts";
import { consent, hasPerson } from "./prompt.ts";
import { type Options, type RunInvocation, withHooks } from "./run.ts";
import { Transcript } from "./terminal.ts";

// How a command that writes many files asks its question, and prints its results.

const MAX_LISTED = 20;
const UNTRIED =
  "Nothing has proved this passphrase yet: it has opened no state. If it is mistyped or lost, the states are lost.";

interface Item {
  readonly type: "file" | "version";
  readonly location: string;
  readonly error: ErrorReport | null;
  readonly stops?: readonly string[];
}

interface Summary extends Partial<Ending> {
  readonly type: "summary";
  readonly findings: readonly Finding[];
}

type BatchInvocation = RunInvocation & {
  readonly flags: { readonly json: boolean | undefined; readonly yes?: boolean | undefined };
};

/** What differs between the commands that use `runBatch`. */
export interface Batch<Result extends Item, Total extends Summary> {
  start(options: Options): AsyncIterable<Result | Total>;
  /** Whether it changes something. */
  isChange(result: Result): boolean;
  /** Undefined for a result that is not worth a line. */
  line(result: Result, isForeseen: boolean): string | undefined;
  /** How a failure names its subject, where that is more than its location. */
  nameOf?(result: Result): string;
  lastLines(summary: Total): string[];
  /** The lines that end with the question, for a command that asks one. */
  question?(changes: readonly Result[]): string[];
}

export async function runBatch<Result extends Item, Total extends Summary>(
  invocation: BatchInvocation,
  options: Options,
  batch: Batch<Result, Total>,
): Promise<{ status: number; summary: Total }> {
  const { flags, terminal } = invocation;
  const dryRun = flags["dry-run"] === true;
  const progress = { done: 0, total: 0 };
  let end = (): void => {};

  async function onWorklist(given: Preview<unknown>): Promise<void> {
    const preview = given as Preview<Result>;
    progress.total = preview.results.length;
    if (!dryRun && !flags.yes) await ask(invocation, preview, batch);
    // From here on an interrupt waits for the work in hand.
    void invocation.protect(() => new Promise<void>((resolve) => (end = resolve)));
    terminal.progress(0, progress.total);
  }

  // Nobody would see what further changes came to, so a batch that makes any stops when its output fails.
  const stop = new AbortController();
  const signal = AbortSignal.any([invocation.signal, stop.signal]);
  let outputFault: unknown;
  async function print(json: unknown, lines: readonly string[]): Promise<void> {
    if (outputFault || (!flags.json && (terminal.quiet || lines.length === 0))) return;
    await (flags.json ? terminal.json(json) : terminal.lines(lines)).catch((error: unknown) => {
      outputFault = error;
      if (batch.question && !dryRun) stop.abort();
    });
  }

  const failures = new FailurePrinter(terminal);
  const codes: ErrorReport["code"][] = [];
  let isPending = false;

  async function printSummary(summary: Total): Promise<number> {
    const { findings, halts = [] } = summary;
    terminal.progress();
    failures.printRepeats();
    new FindingPrinter(terminal, flags.strict).print(findings);
    for (const { reason, locations } of halts) terminal.error(halted(reason, locations));
    await print(summary, batch.lastLines(summary));
    if (outputFault) {
      terminal.error(outputFault);
      terminal.instead(batch.lastLines(summary));
    }
    // A version that survives is work that remains, and no failure.
    const stops = findings.filter((finding) => fails(finding, flags.strict));
    const isFailure = outputFault || halts.length > 0 || stops.some(({ code }) => code !== "version-survives");
    return isFailure ? EXIT.failure : batchExit(codes, isPending || stops.length > 0);
  }

  try {
    for await (const each of batch.start(withHooks({ ...options, signal }, { onWorklist }))) {
      if (each.type === "summary") return { summary: each as Total, status: await printSummary(each as Total) };
      const result = each as Result;
      const line = result.error ? undefined : batch.line(result, dryRun);
      if (result.error) codes.push(result.error.code);
      // A stop is said once, for all the states that it names.
      if (result.error && !result.stops?.length)
        failures.print(batch.nameOf?.(result) ?? result.location, result.error);
      isPending ||= dryRun && batch.isChange(result);
      await print(result, line === undefined ? [] : [line]);
      terminal.progress(Math.min(++progress.done, progress.total), progress.total);
    }
  } finally {
    end();
  }
  throw new Error("a batch ended without its summary");
}

function halted(reason: string, locations: readonly string[]): TofucryptError {
  return new TofucryptError("service", `the run gave up on ${locations.length} more, since ${reason}`, {
    details: someOf(locations),
    hint: "these are as they were. Fix the cause, and run the same command again",
  });
}

/** Shows the worklist, and returns only after a yes. With nobody there, it says what is most worth knowing. */
async function ask<Result extends Item>(
  { terminal, signal, flags }: BatchInvocation,
  preview: Preview<Result>,
  batch: Batch<Result, never> | Batch<Result, Summary>,
): Promise<void> {
  const changes = preview.results.filter((result) => batch.isChange(result));
  if (!batch.question || changes.length === 0) return;
  if (!hasPerson()) return preview.hasUntriedPassphrase ? terminal.note(UNTRIED) : undefined;

  const failures = preview.results.flatMap((result) =>
    result.error && !result.stops?.length
      ? `will fail: ${batch.nameOf?.(result) ?? result.location}: ${result.error.message}`
      : [],
  );
  const findings = new Transcript();
  new FindingPrinter(findings, flags.strict).print(preview.findings);
  const lines = [
    ...atMost((await preview.deployments()).map(keyLines), "deployments, which `tofucrypt list` shows").flat(),
    ...atMost(
      changes.map((result) => batch.line(result, true) ?? ""),
      "changes, which --dry-run shows",
    ).flat(),
    ...atMost(failures, "that will fail").flat(),
    ...findings.lines,
    ...(preview.hasUntriedPassphrase ? [UNTRIED] : []),
  ];
  await consent([...lines, ...batch.question(changes)], signal);
}

function atMost<T>(items: readonly T[], what: string): (T | string)[] {
  const more = items.length - MAX_LISTED;
  return [...items.slice(0, MAX_LISTED), ...(more > 0 ? [`and ${more} more ${what}`] : [])];
}
