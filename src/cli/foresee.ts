import type { ErrorReport } from "../operations/report.ts";
import type { Terminal } from "./terminal.ts";

type Foreseen =
  | { readonly type: "summary"; readonly warnings: readonly string[] }
  | { readonly type: "file" | "version"; readonly location: string; readonly error: ErrorReport | null };

const MOST_SHOWN = 20;

/** The failures and warnings of a dry run, as lines to stand above the question. */
export async function foresee(terminal: Terminal, dryRun: AsyncIterable<Foreseen>, total = 0): Promise<string[]> {
  const failures = new Set<string>();
  const warnings: string[] = [];
  let done = 0;
  for await (const result of dryRun) {
    if (result.type === "summary") warnings.push(...result.warnings.map((warning) => `warning: ${warning}`));
    else if (result.error) failures.add(`will fail: ${result.location}: ${result.error.message}`);
    terminal.progress(Math.min(++done, total), total);
  }
  terminal.progress();
  const more = failures.size > MOST_SHOWN ? [`and ${failures.size - MOST_SHOWN} more will fail`] : [];
  return [...[...failures].slice(0, MOST_SHOWN), ...more, ...warnings];
}
