import type { ErrorReport } from "../core/error-report.ts";
import { type Finding, fails } from "../core/findings.ts";
import type { Preview } from "../operations/batch.ts";
import { batchExit, printFailure } from "./batch-output.ts";
import { EXIT } from "./command.ts";
import { FindingPrinter } from "./findings.ts";
import { keyLines } from "./list-text.ts";
import { consent, hasPerson } from "./prompt.ts";
import { type Options, type RunInvocation, withHooks } from "./run.ts";
import { Transcript } from "./terminal.ts";

// How a command that writes many files asks its question, and prints its results.

const MOST_LISTED = 20;
const UNTRIED =
  "Nothing has proved this passphrase yet: it has opened no state. If it is mistyped or lost, the states are lost.";

interface Item {
  readonly type: "file" | "version";
  readonly location: string;
  readonly error: ErrorReport | null;
  readonly stops?: readonly string[];
}

interface Summary {
  readonly type: "summary";
  readonly findings: readonly Finding[];
}

type BatchInvocation = RunInvocation & {
  readonly flags: { readonly json: boolean | undefined; readonly yes?: boolean | undefined };
};

/** One command's part. */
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

  const codes: ErrorReport["code"][] = [];
  let isPending = false;
  let outcome: { status: number; summary: Total } | undefined;
  try {
    for await (const each of batch.start(withHooks(options, { onWorklist }))) {
      if (each.type === "summary") {
        const summary = each as Total;
        terminal.progress();
        new FindingPrinter(terminal, flags.strict).print(summary.findings);
        if (flags.json) await terminal.json(summary);
        else if (!terminal.quiet) await terminal.lines(batch.lastLines(summary));
        // A version that survives is work that remains, and no failure.
        const stops = summary.findings.filter((finding) => fails(finding, flags.strict));
        const isFailure = stops.some(({ code }) => code !== "version-survives");
        outcome = { summary, status: isFailure ? EXIT.failure : batchExit(codes, isPending || stops.length > 0) };
        break;
      }
      const result = each as Result;
      const line = result.error ? undefined : batch.line(result, dryRun);
      if (result.error) codes.push(result.error.code);
      // A stop is said once, for all the states that it names.
      if (result.error && !result.stops?.length)
        printFailure(terminal, batch.nameOf?.(result) ?? result.location, result.error);
      isPending ||= dryRun && batch.isChange(result);
      if (flags.json) await terminal.json(result);
      else if (line !== undefined && !terminal.quiet) await terminal.lines([line]);
      terminal.progress(Math.min(++progress.done, progress.total), progress.total);
    }
  } finally {
    end();
  }
  return outcome as NonNullable<typeof outcome>;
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
  const more = items.length - MOST_LISTED;
  return [...items.slice(0, MOST_LISTED), ...(more > 0 ? [`and ${more} more ${what}`] : [])];
}
