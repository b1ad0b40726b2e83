import { saveReport } from "../../api/files.ts";
import { audit as auditFiles } from "../../api/folders.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { usageError } from "../../core/errors.ts";
import { printable } from "../../core/printable.ts";
import type { AuditSummary } from "../../operations/audit/audit.ts";
import type { AuditResult } from "../../operations/audit/result.ts";
import { auditTable, findingLines } from "../audit/text.ts";
import { verdictOf } from "../audit/wording.ts";
import { printFailure } from "../batch-output.ts";
import { chooseFormat, defineCommand, EXIT } from "../command.ts";
import {
  age,
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  KEY_VERSION_FLAG,
  ONLY_KEY_FLAG,
  OUTPUT_FLAG,
  oneOf,
  repeated,
  TARGET_FLAG,
  toggle,
  valued,
} from "../flags.ts";
import { SCHEMAS_FLAG } from "../review/flags.ts";
import { keyFiles, optionsFor, withHooks } from "../run.ts";
import { checkOutput, outputOf } from "../streams.ts";

const FORMATS = ["table", "json", "html", "sarif"] as const;

const FLAGS = {
  format: valued("table (default), json, html or sarif", oneOf("--format", FORMATS)),
  ...JSON_FLAG,
  ...OUTPUT_FLAG,
  "no-keys": toggle("Only tell plaintext from encrypted. Use no key, backend or configured program, as a hook should"),
  secrets: toggle("List the secrets in every exposed copy by name, and fail on those that are still in use"),
  exposed: repeated("Count the copies at this location as exposed too. It implies --secrets"),
  ...SCHEMAS_FLAG,
  history: toggle("Decrypt every old version, however many there are"),
  "git-history": toggle("Search the whole repository, and decrypt every envelope in it"),
  "no-history": toggle("Leave out the old versions that backends keep"),
  "no-git-history": toggle("Leave out the commits in git"),
  "no-unclaimed": toggle("Leave out the other states in the buckets that the deployments use"),
  "allow-key": repeated("Report every key whose ID matches none of these globs"),
  "max-age": valued("Report files that were last written longer ago than this, such as 90d", age("--max-age")),
  ...KEY_FLAGS,
  ...FINDING_FLAGS,
  ...ONLY_KEY_FLAG,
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
    ["audit", "Exit 2 if anything is exposed or was not examined, in the backends and in git too"],
    ["audit --secrets --format html -o report.html", "A page for a security review"],
    ["audit --secrets --from-passphrase-env OLD", "What does this passphrase open, and which secrets are in it?"],
    ["audit --no-keys", "In a pre-commit hook"],
  ],

  async run(invocation) {
    const { flags, operands, terminal } = invocation;
    const [format, output] = [chooseFormat(flags, "table"), outputOf(flags)];
    if (operands.includes("-") && operands.length > 1)
      throw usageError("standard input cannot be audited beside other locations", "give - alone");
    await checkOutput(invocation, output, keyFiles(invocation));
    function depth(name: "history" | "git-history"): boolean | undefined {
      if (flags[name] && flags[`no-${name}`])
        throw usageError(`--${name} and --no-${name} exclude each other`, "give one of them");
      return flags[`no-${name}`] ? false : flags[name] || undefined;
    }
    let total = 0;
    const options = {
      ...withHooks(await optionsFor(invocation, "reading"), { onFound: (files) => (total = files) }),
      ...{ secrets: flags.secrets, exposed: flags.exposed, schemas: flags.schemas },
      ...{ history: depth("history"), gitHistory: depth("git-history") },
      unclaimed: flags["no-unclaimed"] ? false : undefined,
      ...{ allowKeys: flags["allow-key"], maxAgeMs: flags["max-age"] },
      onlyKeys: flags["only-key"],
      locations: operands.length > 0 ? operands : undefined,
    };

    const results: AuditResult[] = [];
    let summary!: AuditSummary;
    for await (const result of auditFiles(options)) {
      if (result.type === "summary") summary = result;
      else terminal.progress(Math.min(results.push(result), total), total);
    }
    terminal.progress();
    results.sort((a, b) => (a.location < b.location ? -1 : 1));
    for (const { location, error, accepted, unclaimed } of results)
      if (error && accepted === null && !unclaimed) printFailure(terminal, location, error);
    const { passed } = summary;
    const report = await render(format, results, summary, terminal.verbose);
    await (output === undefined ? terminal.data(report) : saveReport(toUtf8(report), output, options));
    // Whoever sends the report elsewhere still learns how it ended.
    if (format !== "table" || output !== undefined)
      for (const line of [...findingLines(results, summary), ...(passed ? [] : [verdictOf(summary)])])
        terminal.note(line);
    return summary.failed > 0 ? EXIT.failure : passed ? EXIT.ok : EXIT.findings;
  },
});

async function render(
  format: (typeof FORMATS)[number],
  results: readonly AuditResult[],
  summary: AuditSummary,
  listsAll: boolean,
): Promise<string> {
  if (format === "html") return (await import("../audit/html.ts")).auditHtml(results, summary);
  const values =
    format === "sarif" ? [(await import("../audit/sarif.ts")).auditSarif(results, summary)] : [...results, summary];
  const lines =
    format === "table" ? auditTable(results, summary, listsAll) : values.map((value) => JSON.stringify(value));
  return `${lines.map(printable).join("\n")}\n`;
}
