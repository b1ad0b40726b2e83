import { TofucryptError } from "../core/errors.ts";
import { type Finding, type FindingCode, fails, sentenceOf } from "../core/findings.ts";
import { EXIT } from "./command.ts";
import { hintLines, type Terminal } from "./terminal.ts";

// How findings read: the states and the evidence, then the fix, and after that how to accept it.

const MAX_NAMED = 20;

/** The flags that accept one code, with what they say. */
const SHORTHANDS: Partial<Record<FindingCode, string>> = {
  "key-ambiguous": "If it is the right key for every state named, pass --same-key",
  "no-lock": "If there is no lock table, pass --no-lock-table",
  "older-state": "If you mean to replace it, pass --allow-older",
  "other-lineage": "If you mean to replace it, pass --allow-other-lineage",
};

/** Says each finding once, however often it is given. With `strict`, a note reads as a stop. */
export class FindingPrinter {
  readonly #terminal: Pick<Terminal, "error" | "warn" | "note">;
  readonly #strict: boolean | undefined;
  readonly #said = new Set<string>();

  constructor(terminal: Pick<Terminal, "error" | "warn" | "note">, strict?: boolean | undefined) {
    this.#terminal = terminal;
    this.#strict = strict;
  }

  /** Gives the exit code that they call for. */
  print(findings: readonly Finding[]): number {
    for (const finding of findings) {
      const line = `${sentenceOf(finding)} [${finding.code}]`;
      if (this.#said.size === this.#said.add(line).size) continue;
      if (finding.accepted !== null) this.#terminal.note(`accepted (${finding.accepted}): ${line}`);
      else if (fails(finding, this.#strict)) this.#terminal.error(errorFor(finding, line));
      else this.#terminal.warn(line, [...namesIn(finding), ...hintLines(finding.hint)]);
    }
    return findings.some((finding) => fails(finding, this.#strict)) ? EXIT.failure : EXIT.ok;
  }
}

export function printFindings(terminal: Terminal, findings: readonly Finding[], strict?: boolean | undefined): number {
  return new FindingPrinter(terminal, strict).print(findings);
}

function errorFor(finding: Finding, line: string): TofucryptError {
  const { code, hint } = finding;
  const shorthand = SHORTHANDS[code];
  // These hold nothing back, so there is nothing to go ahead with.
  const when = ["not-covered", "no-state", "version-survives"].includes(code)
    ? "If you expect that"
    : "To go ahead all the same";
  const accept = shorthand ? `${shorthand} or --accept ${code}` : `${when}, pass --accept ${code}`;
  return new TofucryptError("refused", line, {
    details: namesIn(finding),
    hint: hint ? `${hint}.\n${accept}` : accept,
  });
}

/** The first one stands in the finding's own line. */
function namesIn({ locations: [, ...others] }: Finding): string[] {
  const more = others.length > MAX_NAMED ? [`and ${others.length - MAX_NAMED} more, which --json lists`] : [];
  return [...others.slice(0, MAX_NAMED).map((location) => `also ${location}`), ...more];
}
