import { printable } from "../../core/printable.ts";
import { plural } from "../batch-output.ts";
import { html } from "../markup.ts";
import type { Coloured, Terminal } from "../terminal.ts";
import { type Entry, type Page, type Section, signOf } from "./pages.ts";
import type { Line } from "./value-lines.ts";

const COLOURS = { "+": "green", "-": "red", "!": "yellow", " ": undefined } as const;

/** GitHub takes 65,536 characters in a comment. The rest is for what a workflow adds. */
const COMMENT_BYTES = 65_000;
/** For the headline, and the note on what was left out. */
const RESERVED_BYTES = 1000;
/** So that one long resource leaves room for the others. */
const FOLD_BYTES = 12_000;
const LINE_LENGTH = 400;
const MOST_HARMFUL_FIRST = ["fail", "error", "delete", "replace", "forget", "update", "create"];

export function printPage(
  terminal: Terminal,
  page: Page,
  format: "text" | "markdown",
  withValues: boolean,
): Promise<void> {
  if (format === "text") return terminal.lines(text(page));
  const whole = withValues ? undefined : markdown(page);
  return terminal.lines(whole && sizeOf(whole) <= COMMENT_BYTES ? whole : comment(page));
}

function text({ headline, headlineFirst, facts, sections }: Page): (string | Coloured)[] {
  const coloured = (margin: string, sign: Line["sign"], line: string): Coloured => ({
    text: margin + line,
    colour: COLOURS[sign],
  });
  return [
    ...(headlineFirst ? [headline] : []),
    ...facts,
    ...sections.flatMap(({ title, name, entries }) => {
      const heading = headings(entries);
      const lines = entries.flatMap((entry) => [
        coloured("  ", signOf(entry), heading(entry)),
        ...entry.details.map((line) => coloured("      ", line.sign, signed(line))),
      ]);
      return ["", name === undefined ? `${title}:` : `${name}: ${title}`, ...lines];
    }),
    ...(headlineFirst ? [] : ["", headline]),
  ];
}

function markdown({ headline, facts, sections }: Page): string[] {
  return [
    `### ${headline}`,
    ...sections.flatMap((section) => {
      const { entries } = section;
      const heading = headings(entries);
      const lines = entries.flatMap((entry) => [heading(entry), ...entry.details.map((line) => `    ${line.text}`)]);
      return [...titleOf(section), ...fenced(entries[0]?.actions ? "diff" : "text", lines)];
    }),
    ...fenced("text", facts),
  ];
}

/** A page cut to fit a pull request's comment. Names get room first, and values get what is left. */
function comment({ headline, facts, sections }: Page): string[] {
  const footer = fenced("text", facts.map(shortened));
  let room = COMMENT_BYTES - RESERVED_BYTES - sizeOf(footer);
  const fits = (lines: readonly string[], freed = 0): boolean => {
    const more = sizeOf(lines) - freed;
    if (more <= room) room -= more;
    else return false;
    return true;
  };
  // A section's title comes with its first entry. A module with no entry is its title alone.
  const all = sections
    .flatMap((section) =>
      (section.entries.length > 0 ? section.entries : [undefined]).map((entry) => ({ section, entry })),
    )
    .sort((a, b) => Number(!a.section.isUrgent) - Number(!b.section.isUrgent) || harm(a.entry) - harm(b.entry));
  const [titled, shown] = [new Set<Section>(), new Map<Entry, string[]>()];
  let count = 0;
  for (const { section, entry } of all) {
    const line = entry ? [html`<div><code>${label(entry)}</code></div>`.source] : [];
    if (!fits([...(titled.has(section) ? [] : [...titleOf(section), ""]), ...line])) break;
    titled.add(section);
    if (entry) shown.set(entry, line);
    count++;
  }
  const cut = all.slice(count);
  const destroys = cut.filter(
    ({ section, entry }) =>
      section.name === undefined && entry?.actions?.some((action) => action === "delete" || action === "replace"),
  ).length;
  const modules = sections.filter((section) => section.name !== undefined && !titled.has(section)).length;
  let incomplete = 0;
  for (const [entry, line] of shown) {
    if (entry.details.length === 0) continue;
    const { lines, isWhole } = folded(entry);
    const isAdded = fits(lines, sizeOf(line));
    if (isAdded) shown.set(entry, lines);
    if (!isAdded || !isWhole) incomplete++;
  }
  const leftOut = [
    ...(cut.length > 0
      ? [`the last ${cut.length} of ${all.length} items${destroys > 0 ? `, ${destroys} of them destroyed` : ""}`]
      : []),
    ...(modules > 0 ? [`all of ${plural(modules, "module")}`] : []),
    ...(incomplete > 0 ? [`some or all of the values of ${plural(incomplete, "item")}`] : []),
  ];
  return [
    `### ${headline}`,
    ...(leftOut.length > 0
      ? ["", `**Left out to fit a comment:** ${leftOut.join(", and ")}. \`--format text\` shows everything.`]
      : []),
    ...sections
      .filter((section) => titled.has(section))
      .flatMap((section) => [
        ...[...titleOf(section), ""],
        ...section.entries.toSorted((a, b) => harm(a) - harm(b)).flatMap((entry) => shown.get(entry) ?? []),
      ]),
    ...footer,
  ];
}

function folded(entry: Entry): { lines: string[]; isWhole: boolean } {
  const body: string[] = [];
  let [size, isWhole] = [0, true];
  for (const detail of entry.details) {
    const [whole, line] = [signed(detail), shortened(signed(detail))];
    size += sizeOf([line]);
    isWhole &&= line === whole && size <= FOLD_BYTES;
    body.push(size <= FOLD_BYTES ? line : `  ... and ${plural(entry.details.length - body.length, "more line")}`);
    if (size > FOLD_BYTES) break;
  }
  const opening = html`<details><summary><code>${label(entry)}</code></summary>`.source;
  return { lines: [opening, ...fenced("diff", body), "", "</details>"], isWhole };
}

function titleOf({ title, name }: Section): string[] {
  return ["", name === undefined ? `**${title}**` : html`<h4><code>${shortened(name)}</code>: ${title}</h4>`.source];
}

function harm({ actions = [] }: Partial<Entry> = {}): number {
  const rank = MOST_HARMFUL_FIRST.findIndex((action) => actions.includes(action));
  return rank < 0 ? MOST_HARMFUL_FIRST.length : rank;
}

function actionsOf(entry: Entry): string {
  return entry.actions ? `${signOf(entry)} ${entry.actions.join(", ")}  ` : "";
}

function label(entry: Entry): string {
  return shortened((actionsOf(entry) + entry.name).trimStart());
}

/** Each entry's first line, with the names of a section in one column. */
function headings(entries: readonly Entry[]): (entry: Entry) => string {
  const width = entries.reduce((widest, entry) => Math.max(widest, actionsOf(entry).length), 0);
  return (entry) => actionsOf(entry).padEnd(width) + entry.name;
}

function signed({ sign, text }: Line): string {
  return `${sign} ${text}`;
}

function shortened(line: string): string {
  return line.length > LINE_LENGTH ? `${line.slice(0, LINE_LENGTH)} ... (cut)` : line;
}

function sizeOf(lines: readonly string[]): number {
  return lines.reduce((size, line) => size + Buffer.byteLength(printable(line)) + 1, 0);
}

/** Users' text stands only inside a fence that is longer than any run of backticks in it. */
function fenced(language: string, lines: readonly string[]): string[] {
  const longest = (lines.join("\n").match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return lines.length > 0 ? ["", fence + language, ...lines, fence] : [];
}
