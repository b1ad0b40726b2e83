import { printable } from "../core/printable.ts";
import type { AuditSummary } from "../operations/audit/audit.ts";
import { type AuditResult, needsAttention, STATUSES, type Status } from "../operations/audit/result.ts";
import { conclusions, keyOf, remarks } from "./audit-text.ts";
import { plural } from "./batch-output.ts";

const MEANING: Readonly<Record<Status, string>> = {
  plaintext: "not encrypted",
  fallback: "opens only with an old key",
  unreadable: "damaged, or no key opened it",
  "mid-rewrite": "a rewrite was interrupted",
  current: "opens with the primary method",
  encrypted: "encrypted; no key was tried",
  empty: "holds no state",
};

const STYLE = `
:root { color-scheme: light dark; --line: #8884; --soft: #777 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2rem; font-size: 1.15rem }
.verdict { font-size: 1.25rem; font-weight: 600 } .soft { color: var(--soft) }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .35rem .8rem .35rem 0 }
.files td, .files th { border-bottom: 1px solid var(--line) } .files ul { margin: 0; padding-left: 1rem }
.chart th { width: 7rem } .chart .count { width: 3rem; text-align: right } .chart .meaning { width: 15rem }
.bar { height: 1.2rem; min-width: 3px; background: var(--colour); border-radius: 2px; print-color-adjust: exact }
.status { white-space: nowrap; border-left: .5rem solid var(--colour); padding-left: .5rem }
code { overflow-wrap: anywhere; font-size: .9em }
.plaintext { --colour: #d1342f } .fallback { --colour: #e69f00 } .unreadable { --colour: #9a4fb5 }
.mid-rewrite { --colour: #b5651d } .current { --colour: #1a936f } .encrypted { --colour: #2a7ab9 } .empty { --colour: #999 }
`;

/** Markup that we wrote. Whatever else goes into `html` is text. */
class Markup {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

type Part = Markup | string | number | readonly Part[];

function html(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  const render = (part: Part): string => {
    if (part instanceof Markup) return part.source;
    if (typeof part === "object") return part.map(render).join("");
    return printable(String(part)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  };
  return new Markup(String.raw({ raw: strings }, ...parts.map(render)));
}

/** One page with no script and no outside resource. What needs attention comes first. */
export function auditHtml(results: readonly AuditResult[], summary: AuditSummary, now: Date): string {
  const { files, needAttention, counts, warnings } = summary;
  const verdict =
    needAttention > 0
      ? `${needAttention} of ${plural(files, "file")} ${needAttention === 1 ? "needs" : "need"} attention.`
      : `None of the ${plural(files, "file")} needs attention.`;
  const bars = STATUSES.filter((status) => counts[status] > 0).map(
    (status) => html`<tr class="${status}"><th scope="row">${status}</th><td class="count">${counts[status]}</td>
<td><div class="bar" style="width: ${((100 * counts[status]) / files).toFixed(1)}%"></div></td>
<td class="meaning soft">${MEANING[status]}</td></tr>\n`,
  );
  const rank = (result: AuditResult): number => STATUSES.indexOf(result.status) - (needsAttention(result) ? 0.5 : 0);
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>State encryption audit</title>
<style>${new Markup(STYLE)}</style>
<h1>State encryption audit</h1>
<p class="soft">Made by tofucrypt on ${now.toISOString().slice(0, 16).replace("T", " at ")} UTC. It holds names, and no values or keys.</p>
<p class="verdict">${verdict}</p>
<table class="chart" aria-label="Files by status">${bars}</table>
${section("What follows", conclusions(results, summary))}${section("Warnings", warnings)}
<h2>Files</h2>
<table class="files">
<thead><tr><th>Status</th><th>File</th><th>Kind</th><th>Workspace</th><th>Key</th><th>Findings</th></tr></thead>
<tbody>
${results.toSorted((a, b) => rank(a) - rank(b)).map(row)}</tbody>
</table>
</html>
`.source;
}

function row(result: AuditResult): Markup {
  const { status, location, kind, workspace, secrets = [], error } = result;
  const findings = [...remarks(result), ...(error?.details ?? []), ...secrets.map((name) => `exposes ${name}`)];
  return html`<tr class="${status}"><td><span class="status">${status}</span></td><td><code>${location}</code></td>
<td>${kind ?? ""}</td><td>${workspace ?? ""}</td><td><code>${keyOf(result)}</code></td><td>${list(findings)}</td></tr>\n`;
}

function section(title: string, lines: readonly string[]): Part {
  return lines.length > 0 ? html`<h2>${title}</h2>${list(lines)}\n` : "";
}

/** Our messages put commands between backquotes. */
function list(lines: readonly string[]): Part {
  const item = (line: string): Part =>
    line.split(/`(tofucrypt [a-z -]+|show -json)`/).map((part, i) => (i % 2 ? html`<code>${part}</code>` : part));
  return lines.length > 0 ? html`<ul>${lines.map((line) => html`<li>${item(line)}</li>`)}</ul>` : "";
}
