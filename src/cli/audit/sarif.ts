import { isAbsolute, posix } from "node:path";
import { pathToFileURL } from "node:url";
import { printable } from "../../core/printable.ts";
import { isUrl } from "../../core/url.ts";
import type { AuditSummary } from "../../operations/audit/audit.ts";
import type { AuditResult, Remark, Status } from "../../operations/audit/result.ts";
import { runFindings } from "./wording.ts";

type RuleId = Exclude<Status, "current" | "encrypted" | "empty"> | Remark["code"] | (typeof OF_RUNS)[number];
const OF_RUNS = ["unclaimed", "not-covered", "no-state", "writes-plaintext", "secret-live"] as const;
type Rule = readonly [level: "error" | "warning" | "note", problem: string, remedy: string];

/** The IDs are the statuses and the findings' codes. Dashboards keep their history by them, so none ever changes. */
const RULES: Readonly<Record<RuleId, Rule>> = {
  plaintext: ["error", "A state or plan is not encrypted", "Encrypt or delete it, and change the secrets in it."],
  fallback: ["error", "A state or plan opens only with an old key", "Run tofucrypt migrate, and then scrub."],
  unreadable: ["error", "A state or plan is damaged, or no key opens it", "Give its key, or restore it."],
  "mid-rewrite": ["error", "A rewrite was interrupted", "Run tofucrypt migrate."],
  "weak-pbkdf2": ["error", "Its PBKDF2 settings are weaker than the configured ones", "Run tofucrypt rotate."],
  "key-not-allowed": ["error", "Its key is not an allowed one", "Configure an allowed key, and migrate."],
  "old-key-version": ["error", "Its key version is below the minimum", "Run migrate and scrub with --min-key-version."],
  "too-old": ["error", "It was last written too long ago", "Run tofucrypt rotate."],
  "other-members": ["error", "Its members differ from its key group's", "Run tofucrypt migrate, and then scrub."],
  "member-unchecked": ["warning", "A member of its key group could not be asked", "Audit with access to every member."],
  "other-key": ["warning", "Another key than the configured one opened it", "Run tofucrypt migrate."],
  "readable-by-others": ["warning", "Other users can read the plaintext", "Encrypt or delete it."],
  "tracked-by-git": ["warning", "Git tracks the plaintext", "Encrypt it, and audit with --git-history."],
  "not-utf8": ["warning", "It is saved in a form that OpenTofu does not read", "Run tofucrypt migrate."],
  "key-version-unknown": [
    "warning",
    "Its key has no version that can be compared with the minimum",
    "Audit these files without --min-key-version.",
  ],
  "age-unknown": ["warning", "Its backend does not tell when it was written", "Check the server's own records."],
  "other-text": ["note", "It is inside other text", "Delete the file, or take the state out."],
  "show-json": ["note", "It is the output of show -json", "Delete it; it cannot be encrypted."],
  "plaintext-beside": ["error", "Its backend gets plaintext beside the envelope", "Do as the message says."],
  incomplete: ["note", "It is only a part of a state", "Run tofucrypt scrub."],
  "key-in-git": [
    "error",
    "Its key is a variable's default, or stands in git",
    "Change the key, and keep it out of git.",
  ],
  "reader-locked-out": ["error", "A reader of its outputs cannot open it", "Give the reader the state's key provider."],
  "digest-mismatch": ["error", "It differs from its lock table's digest", "Restore the right version."],
  "digest-unchecked": ["warning", "Its lock table's digest could not be read", "Allow dynamodb:GetItem on the table."],
  "old-format": ["error", "It is an archive copy, or has a key group, of version 1", "Run tofucrypt migrate."],
  "unsafe-chain": [
    "error",
    "Its key comes through a chain that OpenTofu does not guard",
    "Use the first key provider directly.",
  ],
  "old-key-opens": ["error", "An old key opens it", "Give its deployment a new key, and run migrate and scrub."],
  "old-key-unchecked": [
    "warning",
    "An old key could not be tried on it",
    "Audit with access to that key, or remove it.",
  ],
  "secret-live": ["error", "An exposed secret is still in use", "Replace the secret, and apply."],
  published: ["note", "It has only published outputs, none of them sensitive", "Leave it as it is."],
  "left-behind": ["note", "A run that was killed left it", "Delete it."],
  unclaimed: ["error", "An exposed state belongs to no module here", "Give it a deployment, delete it, or exclude it."],
  "not-covered": ["error", "Something could not be examined", "Do as the message says, or accept it with a reason."],
  "no-state": ["error", "A deployment in the manifest has no state", "Check its backend's settings."],
  "writes-plaintext": ["error", "OpenTofu will write plaintext", "Encrypt both state and plan."],
};
const RULE_IDS = Object.keys(RULES) as RuleId[];

/** SARIF 2.1.0. Notes are the run's notifications, and the summary is its properties. */
export function auditSarif(results: readonly AuditResult[], summary: AuditSummary): unknown {
  const { type: _, version, time, warnings, ...properties } = summary;
  const rules = RULE_IDS.map((id) => {
    const [level, problem, remedy] = RULES[id];
    const description = { text: problem };
    return {
      ...{ id, shortDescription: description, fullDescription: description, help: { text: remedy } },
      defaultConfiguration: { level },
      properties: { tags: ["security"] },
    };
  });
  const invocation = {
    executionSuccessful: summary.failed === 0,
    startTimeUtc: time,
    toolExecutionNotifications: warnings.map((text) => ({ level: "warning", message: message(text) })),
  };
  return {
    $schema: "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
    version: "2.1.0",
    runs: [
      {
        tool: { driver: { name: "tofucrypt", version, rules } },
        invocations: [invocation],
        results: [...results.flatMap((result) => problemsOf(result, summary)), ...problemsOfRun(results, summary)],
        properties,
      },
    ],
  };
}

function problemsOf(result: AuditResult, summary: AuditSummary): unknown[] {
  const { location, status, findings, error, deployment, workspace, key, git, secrets, accepted, unclaimed } = result;
  const code = unclaimed && ["plaintext", "fallback"].includes(status) ? "unclaimed" : unclaimed ? "" : status;
  const own: { code: RuleId; message: string }[] = isRule(code)
    ? [{ code, message: error?.message ?? RULES[code][1].toLowerCase() }]
    : [];
  return [...own, ...findings].map(({ code, message: text }) => ({
    ...problem(code, location, text, uriOf(fileOf(result), deployment, summary)),
    ...(accepted !== null && { suppressions: [{ kind: "external", status: "accepted", justification: accepted }] }),
    properties: { deployment, workspace, key, git, secrets },
  }));
}

function problemsOfRun(results: readonly AuditResult[], summary: AuditSummary): unknown[] {
  const owners = new Map(results.map(({ location, deployment }) => [location, deployment]));
  const uriAt = (location: string): string => uriOf(location, owners.get(location) ?? location, summary);
  return [
    ...runFindings(results, summary).flatMap(({ level, code, locations, message: text }) =>
      level === "stop" && isRule(code) && code !== "secret-live"
        ? locations.map((location) => problem(code, location, text, uriAt(location)))
        : [],
    ),
    // A secret is shown at the state that still has it.
    ...(summary.secrets ?? []).flatMap(({ name, foundIn: [now], accepted }) =>
      now && accepted === null
        ? [
            problem(
              "secret-live",
              `${now.location}!${name}`,
              "it was exposed, and is still in use",
              uriAt(now.location),
            ),
          ]
        : [],
    ),
  ];
}

function isRule(id: string): id is RuleId {
  return Object.hasOwn(RULES, id);
}

function problem(code: RuleId, location: string, text: string, uri: string): object {
  return {
    ruleId: code,
    ruleIndex: RULE_IDS.indexOf(code),
    level: RULES[code][0],
    message: message(`${location}: ${text}`),
    locations: [{ physicalLocation: { artifactLocation: { uri }, region: { startLine: 1 } } }],
    partialFingerprints: { "location/v1": location },
  };
}

/** The file that a viewer can show. */
function fileOf({ location, container, git, version }: AuditResult): string {
  if (git) return git.repository === "." ? git.path : `${git.repository}/${git.path}`;
  return (container ?? location).slice(0, version === null ? undefined : -`@${version}`.length);
}

/** Code scanning takes only files, from the top of the repository. So a backend's file stands for its states. */
function uriOf(file: string, deployment: string | null, { folder, backendFiles }: AuditSummary): string {
  const backendFileOf = (name: string): string | undefined =>
    Object.hasOwn(backendFiles, name) ? backendFiles[name] : undefined;
  const isElsewhere = isUrl(file) || backendFileOf(file) !== undefined;
  const path = isElsewhere
    ? (backendFileOf(deployment ?? "") ?? Object.values(backendFiles)[0] ?? file.replace(":/", ""))
    : file;
  if (isAbsolute(path)) return pathToFileURL(path).href.replace(/[[\]|^]/g, encodeURIComponent);
  return posix.join(folder, path).split("/").map(encodeURIComponent).join("/");
}

/** In SARIF's plain text, brackets make a link and braces a placeholder. */
function message(text: string): { text: string } {
  return {
    text: printable(text)
      .replace(/[\\[\]]/g, "\\$&")
      .replace(/[{}]/g, "$&$&"),
  };
}
