import { toUtf8 } from "../../core/bytes.ts";
import { printable } from "../../core/printable.ts";
import { type Discovery, discover } from "../../inventory/finding/discover.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { Ownership } from "../../inventory/owning/ownership.ts";
import { pathOf } from "../../inventory/reference.ts";
import { type AuditSummary, audit as auditFiles } from "../../operations/audit/audit.ts";
import type { AuditResult } from "../../operations/audit/result.ts";
import { auditTable } from "../audit/text.ts";
import { printFailure } from "../batch-output.ts";
import { chooseFormat, defineCommand, EXIT, type Invocation, usageError } from "../command.ts";
import {
  age,
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  KEY_VERSION_FLAG,
  OUTPUT_FLAG,
  oneOf,
  repeated,
  TARGET_FLAG,
  toggle,
  valued,
} from "../flags.ts";
import { keyFiles, runFor } from "../run.ts";
import { checkOutput, refToRead, writeOutput } from "../streams.ts";

const FORMATS = ["table", "json", "html", "sarif"] as const;

const FLAGS = {
  format: valued("table (default), json, html or sarif", oneOf("--format", FORMATS)),
  ...JSON_FLAG,
  ...OUTPUT_FLAG,
  "no-keys": toggle("Only tell plaintext from encrypted. Use no key, backend or configured program, as a hook should"),
  secrets: toggle("List the names of the secrets in plaintext files, never their values"),
  history: toggle("Also examine the earlier versions that backends keep"),
  "git-history": toggle("Also examine every commit in git, the stash included"),
  "allow-key": repeated("Report every key whose ID matches none of these globs"),
  "max-age": valued("Report files that were last written longer ago than this, such as 90d", age("--max-age")),
  strict: toggle("Also exit 2 on a warning"),
  ...KEY_FLAGS,
  ...KEY_VERSION_FLAG,
  ...TARGET_FLAG,
  ...FROM_FLAGS,
  ...BACKEND_FLAGS,
  ...BATCH_FLAGS,
} as const;

export const audit = defineCommand({
  name: "audit",
  operands: "[LOCATION...]",
  summary: "Report which key, if any, protects each state and plan",
  flags: FLAGS,
  examples: [
    ["audit", "Exit 2 if anything below this folder is plaintext or on an old key"],
    ["audit --secrets --format html -o report.html", "A page for a security review"],
    ["audit --history --git-history", "Old versions in buckets and in commits too"],
    ["audit --no-keys", "In a pre-commit hook"],
  ],

  async run(invocation) {
    const { flags, terminal, signal } = invocation;
    const format = chooseFormat(flags, "table");
    const { "no-keys": noKeys, "allow-key": allowKeys, "max-age": maxAgeMs, "git-history": gitHistory } = flags;
    const options = { ...flags, noKeys, allowKeys, maxAgeMs, gitHistory, signal };
    const run = await runFor(invocation, "reading");
    const discovery = await find(invocation, run);
    await checkOutput(invocation, flags.output, [
      ...discovery.refs.flatMap((ref) => pathOf(ref) ?? []),
      ...keyFiles(invocation),
    ]);

    const results: AuditResult[] = [];
    let summary!: AuditSummary;
    for await (const result of auditFiles(run, discovery, options)) {
      if (result.type === "summary") summary = result;
      else terminal.progress(results.push(result), discovery.refs.length + discovery.failures.length);
    }
    terminal.progress();
    results.sort((a, b) => (a.location < b.location ? -1 : 1));
    const report = await render(format, results, summary);
    await writeOutput(invocation, run, { kind: "report", bytes: toUtf8(report) }, { signal });

    for (const { location, error } of results) if (error) printFailure(terminal, location, error);
    for (const warning of summary.warnings) terminal.warn(warning);
    if (summary.failed > 0) return EXIT.failure;
    return summary.needAttention > 0 || (flags.strict && summary.warnings.length > 0) ? EXIT.findings : EXIT.ok;
  },
});

async function render(
  format: (typeof FORMATS)[number],
  results: readonly AuditResult[],
  summary: AuditSummary,
): Promise<string> {
  if (format === "html") return (await import("../audit/html.ts")).auditHtml(results, summary);
  const values =
    format === "sarif" ? [(await import("../audit/sarif.ts")).auditSarif(results, summary)] : [...results, summary];
  const lines = format === "table" ? auditTable(results, summary) : values.map((value) => JSON.stringify(value));
  return `${lines.map(printable).join("\n")}\n`;
}

async function find(invocation: Invocation<typeof FLAGS>, run: Inventory): Promise<Discovery> {
  const { flags, operands, signal } = invocation;
  if (!operands.includes("-"))
    return discover(run, operands.length > 0 ? operands : ["."], {
      ...flags,
      readOnly: true,
      deleted: flags.history,
      mayBeEmpty: flags["git-history"],
      signal,
    });
  if (operands.length > 1) throw usageError("standard input cannot be audited beside other locations", "give - alone");
  return {
    locations: ["-"],
    selection: {},
    refs: [await refToRead(invocation, run, "-")],
    containers: [],
    checkouts: [],
    failures: [],
    notCovered: [],
    warnings: [],
    deployments: [],
    ownership: await Ownership.of(run.deployments, { folders: [], inUse: [], holdingStates: [] }),
    several: false,
    filtered: true,
    isWanted: () => true,
    isInShard: () => true,
  };
}
