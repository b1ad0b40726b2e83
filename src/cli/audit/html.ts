import { isQuietCopy, needsAttention, STATUSES } from "../../api/results.ts";
import { type Finding, fails, sentenceOf } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import { commandLine } from "../../core/printable.ts";
import type { AuditSummary } from "../../operations/audit/audit.ts";
import type { AuditResult, Status } from "../../operations/audit/result.ts";
import { plural } from "../batch-output.ts";
import { html, Markup, type Part } from "../markup.ts";
import {
  aboutCopies,
  aboutFallbacks,
  aboutOldKeys,
  aboutSecrets,
  acceptances,
  fateOf,
  keyOf,
  limits,
  nextSteps,
  remarks,
  runFindings,
  scopeOf,
  verdictOf,
  whereExposed,
} from "./wording.ts";

/** A file that fails never has the colour of a healthy status. */
type Look = Status | "failing";
type LookOf = (result: AuditResult) => Look;

const HEALTHY: readonly Status[] = ["current", "encrypted", "empty"];

const MEANING: Readonly<Record<Look, string>> = {
  failing: "encrypted, but a finding stops it",
  plaintext: "stored without encryption",
  fallback: "opens only with an old key",
  unreadable: "damaged, or no key opened it",
  "mid-rewrite": "a rewrite was interrupted",
  current: "opens with the primary method",
  encrypted: "encrypted, and not opened",
  empty: "holds no state",
};

/** A longer list is folded from here on. */
const MAX_SHOWN = 10;

const STYLE = `
:root { color-scheme: light dark; --line: #8884; --soft: light-dark(#666, #aaa) }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin: 2rem 0 .5rem; font-size: 1.15rem } ol, ul { margin: .3rem 0 }
.verdict { font-size: 1.25rem; font-weight: 600; border-left: .5rem solid var(--colour); padding: .5rem .8rem; background: #8881 }
.verdict .soft { font-size: 1rem; font-weight: 400 }
.soft { color: var(--soft) } code, pre { font-size: .9em } pre { white-space: pre-wrap; max-height: 8rem; overflow: auto } .digests { max-height: none }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0 }
.facts th, .chart th { width: 8rem } .chart .count { width: 3rem; text-align: right } .chart .meaning { width: 35% }
.bar { height: 1.2rem; min-width: 3px; background: var(--colour); border-radius: 2px; print-color-adjust: exact }
summary { cursor: pointer; padding: .25rem 0 } .group { border-top: 1px solid var(--line) } .group > :not(summary) { margin-left: 1rem }
.file { display: grid; grid-template-columns: 7rem 3fr 3fr 6rem; gap: 0 .8rem; padding: .25rem 0 }
.file > ul { grid-column: 2 / -1; margin: 0; padding-left: 1rem } .copies { padding-left: 2rem }
.status { white-space: nowrap; border-left: .5rem solid var(--colour); padding-left: .5rem }
.attention { color: light-dark(#b3261e, #ff8a80); font-weight: 600 }
.plaintext, .failing { --colour: #d1342f } .fallback { --colour: #e69f00 } .unreadable { --colour: #9a4fb5 }
.mid-rewrite { --colour: #b5651d } .current { --colour: #1a936f } .encrypted { --colour: #2a7ab9 } .empty { --colour: #999 }
@media (max-width: 40rem) { .file { display: block } .file > * { display: block } }
@media print { ::details-content { content-visibility: visible } pre { max-height: none } }
`;

/** One page with no script and no outside resource. What needs attention comes first. */
export function auditHtml(results: readonly AuditResult[], summary: AuditSummary): string {
  const { files, time, version } = summary;
  const stopped = new Set(summary.findings.flatMap((finding) => (fails(finding, false) ? finding.locations : [])));
  const lookOf: LookOf = ({ status, location }) =>
    HEALTHY.includes(status) && stopped.has(location) ? "failing" : status;
  const bars = (["failing", ...STATUSES] as const).flatMap((look) => {
    const { length } = results.filter((result) => lookOf(result) === look);
    const bar = html`<tr class="${look}"><th scope="row">${look}</th><td class="count">${length}</td>
<td><div class="bar" style="width: ${((100 * length) / files).toFixed(1)}%"></div></td>
<td class="meaning soft">${MEANING[look]}</td></tr>\n`;
    return length > 0 ? [bar] : [];
  });
  const steps = nextSteps(results, summary).map(
    ({ text, command }) => html`<li>${prose(text)}${command ? html`<pre>${command}</pre>` : ""}</li>`,
  );
  const apart = (level: Finding["level"]): Part[] =>
    runFindings(results, summary)
      .filter((finding) => finding.level === level)
      .map(findingItem);
  const secrets = (isChanged: boolean): Part[] =>
    (summary.secrets ?? [])
      .filter(({ state }) => (state === "changed") === isChanged)
      .map((secret) => {
        const look = secret.state === "live" && secret.accepted === null ? "attention" : "";
        return html`<code>${secret.name}</code> <span class="${look}">${fateOf(secret)}</span><br><span class="soft">${whereExposed(secret)}</span>`;
      });
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>State encryption audit</title>
<style>${new Markup(STYLE)}</style>
<h1>State encryption audit</h1>
<p class="soft">Made by tofucrypt ${version} on ${time.slice(0, 16).replace("T", " at ")} UTC. It holds names, and no values or keys.</p>
${verdict(summary)}
${section("Findings", list(apart("stop")))}
${section("What to do next", steps.length > 0 ? html`<ol>${steps}</ol>` : undefined)}
${section("Secrets to change", list(secrets(false)))}
${section("Secrets that have been changed", list(secrets(true)))}
${section("Files by status", files > 0 ? html`<table class="chart">${bars}</table>` : undefined)}
${section("What this report does not show", list(limits(summary).map(prose)))}
${section("Accepted", list(acceptances(summary).map(prose)))}
${section("Notes", list(apart("note")))}
${section("Old versions and copies", list(aboutCopies(results).map(prose)))}
${section("Old keys that were tried", list(aboutOldKeys(summary)))}
${section("Fallbacks", list(aboutFallbacks(summary)))}
${section("By key", folded(byKey(results), "key"))}
${section("By deployment", folded(byDeployment(results, lookOf), "deployment"))}
${section("Scope", scopeTable(summary))}
${digests(results)}
</html>
`.source;
}

/** Its sentence names only the first location, so the others are folded below it. */
function findingItem(finding: Finding): Markup {
  const others = finding.locations.slice(1).map((location) => html`<li><code>${location}</code></li>`);
  const hint = finding.hint ? html`<br><span class="soft">${prose(finding.hint)}</span>` : "";
  const fold = others.length > 0 ? html`<details><summary>Also</summary><ul>${others}</ul></details>` : "";
  return html`${prose(sentenceOf(finding))} <code>[${finding.code}]</code>${hint}${fold}`;
}

function verdict(summary: AuditSummary): Markup {
  const { passed, needAttention, scope } = summary;
  const isExposed = needAttention > 0 || summary.secrets?.some(({ state, accepted }) => state === "live" && !accepted);
  const colour: Look = !passed ? (isExposed ? "failing" : "fallback") : scope.noKeys ? "encrypted" : "current";
  return html`<p class="verdict ${colour}">${[verdictOf(summary), ...aboutSecrets(summary)].join(" ")}<br><span class="soft">${scopeOf(summary)}</span></p>`;
}

function byKey(results: readonly AuditResult[]): Markup[] {
  const name = (result: AuditResult): string =>
    result.key ? fullKeyOf(result) : result.status === "plaintext" ? "No key: plaintext" : "Not opened";
  const stored = results.filter(({ status }) => status !== "empty");
  return groups(stored, name).map(([key, members]) => {
    const deployments = new Set(members.flatMap(({ deployment }) => deployment ?? [])).size;
    const others = members.filter(({ deployment }) => deployment === null).length;
    const type = members[0]?.key?.type;
    const note = [
      type,
      deployments > 0 && `${plural(members.length - others, "file")} in ${plural(deployments, "deployment")}`,
      others > 0 && `${plural(others, "file")} of no deployment`,
    ]
      .filter(Boolean)
      .join(", ");
    const names = members
      .filter((member) => !isQuietCopy(member))
      .map(({ location }) => html`<li><code>${location}</code></li>`);
    return html`<details class="group"><summary>${type ? html`<code>${key}</code>` : key} ${tallied(members, note)}</summary><ul>${names}</ul></details>\n`;
  });
}

/** Two key groups may give the same name to different keys, so each member's key is named too. */
function fullKeyOf(result: AuditResult): string {
  const members = result.members?.map(({ name, key }) => `${name} (${key?.id ?? "not checked"})`);
  return members ? `any of ${members.join(", ")}` : keyOf(result);
}

function byDeployment(results: readonly AuditResult[], lookOf: LookOf): Markup[] {
  const all = groups(results, ({ deployment }) =>
    deployment === "." ? "This root module" : (deployment ?? "Unclaimed, or of no deployment"),
  );
  return all.map(([name, members], i) => {
    const byLocation = new Map(members.map((member) => [member.location, member]));
    // A version of an archive copy goes under the state too.
    const stateOf = ({ location, copyOf }: AuditResult): string =>
      copyOf && byLocation.has(copyOf) ? stateOf(byLocation.get(copyOf) as AuditResult) : location;
    const states = groups(members, stateOf).map(([location, family]) => {
      const copies = family.filter((member) => member.location !== location);
      const count = `${copies.length} ${copies.length === 1 ? "copy or old version" : "copies and old versions"}`;
      const fold = html`<details class="copies"><summary>${tallied(copies, count)}</summary>${copies.filter((copy) => !isQuietCopy(copy)).map((each) => row(each, lookOf(each)))}</details>`;
      return html`${family.filter((member) => member.location === location).map((each) => row(each, lookOf(each)))}${copies.length > 0 ? fold : ""}`;
    });
    const isOpen = i < MAX_SHOWN && (all.length <= MAX_SHOWN || members.some(needsAttention));
    return html`<details class="group"${isOpen ? html` open` : ""}><summary><b>${name}</b> ${tallied(members, plural(members.length, "file"))}</summary>
<div>${folded(states, "file") ?? ""}</div></details>\n`;
  });
}

function row(result: AuditResult, look: Look): Markup {
  const { status, location, kind, workspace, error, lastWritten } = result;
  const about = [kind, workspace && `workspace ${workspace}`].filter(Boolean).join(", ");
  const findings = [...remarks(result), ...(error?.details ?? [])].map((line) => html`<li>${prose(line)}</li>`);
  return html`<div class="file ${look}"><span><span class="status">${status}</span></span>
<span><code>${location}</code> <span class="soft">${about}</span></span><span><code>${keyOf(result)}</code></span>
<span class="soft" title="Last written">${lastWritten?.slice(0, 10) ?? ""}</span>${findings.length > 0 ? html`<ul>${findings}</ul>` : ""}</div>\n`;
}

function scopeTable({ time, version, commit, repository, user, flags, scope }: AuditSummary): Markup {
  const { locations, deployments, workspace, exclude, shard, local, noKeys, history, gitHistory } = scope;
  const { allowKeys, minKeyVersion, maxAgeMs } = scope;
  const examined = (isOn: boolean): string => (isOn ? "examined" : "not examined");
  const facts = {
    Time: time,
    tofucrypt: version,
    "Run by": user,
    Repository: repository,
    Commit: commit ?? "none",
    Flags: commandLine(...flags) || "none",
    Locations: locations.join(", "),
    Deployments: deployments.join(", ") || "all",
    Workspaces: workspace ?? "all",
    Excluded: exclude.join(", "),
    "Counted as exposed": scope.exposed.join(", "),
    "Only keys": scope.onlyKeys.join(", "),
    Shard: shard,
    Keys: noKeys ? "none was used" : "tried on each encrypted file in use",
    "Remote states": examined(!local),
    "Old versions": examined(history),
    "Git history": examined(gitHistory),
    "Searched whole": scope.places.join(", "),
    "Allowed keys": allowKeys.join(", "),
    "Minimum key version": minKeyVersion,
    "Maximum age": maxAgeMs && `${Number((maxAgeMs / 864e5).toPrecision(4))} days`,
  };
  const rows = Object.entries(facts).map(([name, value]) =>
    value ? html`<tr><th scope="row">${name}</th><td>${value}</td></tr>` : "",
  );
  return html`<table class="facts">${rows}</table>`;
}

/** In the format of `sha256sum`. */
function digests(results: readonly AuditResult[]): Part {
  const lines = results.flatMap(({ sha256, location }) => (sha256 ? `${sha256}  ${location}` : []));
  if (lines.length === 0) return "";
  return html`<details><summary>SHA-256 of the ${plural(lines.length, "file")} that ${lines.length === 1 ? "was" : "were"} read</summary><pre class="digests">${lines.map((line) => html`${line}\n`)}</pre></details>`;
}

/** Those with the most files that need attention come first. */
function groups(results: readonly AuditResult[], nameOf: (result: AuditResult) => string): [string, AuditResult[]][] {
  const all = new Map<string, AuditResult[]>();
  for (const result of results) memo(all, nameOf(result), () => []).push(result);
  const urgency = new Map(Array.from(all, ([name, members]) => [name, members.filter(needsAttention).length]));
  return [...all].sort(([a], [b]) => (urgency.get(b) ?? 0) - (urgency.get(a) ?? 0) || (a < b ? -1 : 1));
}

function tallied(members: readonly AuditResult[], note: string): Markup {
  const count = members.filter(needsAttention).length;
  const urgent = html` <span class="attention">${count} ${count === 1 ? "needs" : "need"} attention</span>`;
  return html`<span class="soft">${note}</span>${count > 0 ? urgent : ""}`;
}

function section(title: string, content: Part | undefined): Part {
  return content ? html`<h2>${title}</h2>\n${content}` : "";
}

function folded(parts: readonly Part[], noun: string, wrap: (some: Part) => Part = (some) => some): Part | undefined {
  if (parts.length <= MAX_SHOWN) return parts.length > 0 ? wrap(parts) : undefined;
  const rest = parts.slice(MAX_SHOWN);
  return html`${wrap(parts.slice(0, MAX_SHOWN))}<details><summary>and ${plural(rest.length, `more ${noun}`)}</summary>${wrap(rest)}</details>`;
}

function list(items: readonly Part[]): Part | undefined {
  return folded(
    items.map((item) => html`<li>${item}</li>`),
    "line",
    (some) => html`<ul>${some}</ul>`,
  );
}

/** Our messages put commands between backquotes. */
function prose(line: string): Part {
  return line.split(/`((?:tofucrypt|git|show) [\w -]+)`/).map((part, i) => (i % 2 ? html`<code>${part}</code>` : part));
}
