import { couldNotJudge, isQuietCopy, placeOf, REFLOG } from "../../api/results.ts";
import { type Finding, fails, sentenceOf } from "../../core/findings.ts";
import { memo } from "../../core/memo.ts";
import type { AuditSummary, UnusedFallback } from "../../operations/audit/audit.ts";
import type { AuditResult, Remark, Status } from "../../operations/audit/result.ts";
import type { ExposedSecret } from "../../operations/audit/secrets/list.ts";
import { plural, tally } from "../batch-output.ts";

// The wording that every format of the report shares.

export interface Step {
  readonly text: string;
  /** To be shown on a line of its own. */
  readonly command?: string;
}

export function nextSteps(all: readonly AuditResult[], summary: AuditSummary): Step[] {
  const { repositories, scope, findings } = summary;
  const results = all.filter(({ accepted, unclaimed }) => accepted === null && !unclaimed);
  const apart = runFindings(all, summary);
  const fixes = findings.flatMap((finding) =>
    fails(finding, false) && finding.hint && !apart.includes(finding) ? `For ${finding.code}: ${finding.hint}.` : [],
  );
  // These have steps of their own.
  const ordinary = results.filter((result) => !shows(result, "plaintext-beside") && !shows(result, "incomplete"));
  const at = (place: ReturnType<typeof placeOf>, ...statuses: Status[]): AuditResult[] =>
    ordinary.filter((result) => placeOf(result) === place && statuses.includes(result.status));
  const has = (...where: Parameters<typeof at>): boolean => at(...where).length > 0;
  const finds = (code: Remark["code"]): boolean => results.some((result) => shows(result, code));
  const closed = [...at("version", "unreadable"), ...at("container", "unreadable")];
  const needsOtherKey = ({ error }: AuditResult): boolean => error?.code === "wrong-key";
  // A copy under an old key is to be replaced or deleted, whatever else is wrong with that key.
  const toRekey = (code: Remark["code"]): AuditResult[] =>
    results.filter((result) => shows(result, code) && (placeOf(result) === "file" || result.status === "current"));
  const notAllowed = toRekey("key-not-allowed");
  const minimum = scope.minKeyVersion === null ? "" : ` --min-key-version ${scope.minKeyVersion}`;
  const isExposed = results.some(({ status }) => status === "plaintext");
  // `migrate` cannot reach what came from standard input.
  const canEncrypt = has("file", "plaintext") && !scope.locations.includes("-");
  // Later audits compare with the exposed copies, and only a backend's versions outlast the steps below.
  const lasting = new Set(all.flatMap(({ location, origin, version }) => (origin || version !== null ? location : [])));
  const needsBackup = summary.secrets?.some(
    ({ state, accepted, locations }) => state === "live" && !accepted && !locations.some((each) => lasting.has(each)),
  );
  const texts = [
    canEncrypt &&
      "Encrypt the plaintext with `tofucrypt migrate --from-plaintext`, then change the secrets that it exposed.",
    has("file", "fallback", "mid-rewrite") && `Finish with \`tofucrypt migrate${minimum}\`.`,
    at("file", "unreadable").some(couldNotJudge) && "Fix the error on each file or backend that could not be examined.",
    !at("file", "unreadable").every(couldNotJudge) &&
      "Find the key of each unreadable file, or restore the file; its error says more.",
    has("version", "plaintext", "fallback") && `Replace the exposed old versions with \`tofucrypt scrub${minimum}\`.`,
    finds("incomplete") && "Replace the incomplete copies with `tofucrypt scrub`.",
    closed.some(needsOtherKey) && "For old versions that need a retired key, give it with a --from flag.",
    !closed.every(needsOtherKey) && "Some old versions or copies could not be read; the error on each says why.",
    has("container", "plaintext", "fallback") &&
      "Delete the archives, backups, logs and other files that hold exposed copies, or take the copies out. No command rewrites them.",
    at("git", "plaintext", "fallback").some(({ git }) => git?.refs.includes(REFLOG)) &&
      "Drop what only the reflog keeps with `git reflog expire --expire=now --all && git gc --prune=now`.",
    at("git", "plaintext", "fallback").some((result) => shows(result, "other-text")) &&
      "Where a state is inside other text in git, take it out with `git filter-repo --replace-text`.",
    finds("plaintext-beside") &&
      "Deal with the plaintext that backends keep beside encrypted states, as the notes on those states say.",
    toRekey("old-key-opens").some(({ status }) => status === "current") &&
      "Give a new key to each deployment that an old key still opens, and run `tofucrypt migrate` and `tofucrypt scrub` with the old one. If you mean to keep that key, remove the fallback that names it.",
    toRekey("weak-pbkdf2").length > 0 &&
      "Run `tofucrypt rotate` to re-encrypt the files whose PBKDF2 settings are weaker than the configured ones.",
    notAllowed.some(({ members }) => !members) &&
      "Configure an allowed key, keep the present key as a fallback, and run `tofucrypt migrate`.",
    notAllowed.some(({ members }) => members) &&
      "Every member of a key group needs an --allow-key, recovery keys too. Allow the member, or take it out of the group file and run `tofucrypt migrate`.",
    toRekey("old-format").some((result) => placeOf(result) === "file") &&
      "Upgrade the files of version 1 with `tofucrypt migrate`.",
    toRekey("old-format").some((result) => placeOf(result) === "version") &&
      "Delete the superseded versions of archive copies with `tofucrypt scrub`.",
    finds("too-old") && "Renew the files that are too old with `tofucrypt rotate`.",
    needsBackup === true &&
      scope.exposed.length === 0 &&
      "Once the states are under a safe key, and before you change a secret, run `tofucrypt backup -o FOLDER`. Pass --exposed FOLDER to later audits, so that they know the exposed values.",
    ...new Set(fixes),
    isExposed && !canEncrypt && "Change the secrets that the plaintext exposed.",
  ];
  return [
    ...texts.filter((text) => text !== false).map((text) => ({ text })),
    ...repositories.flatMap(({ repository, command }) => {
      const which = repository === "." ? "this repository" : repository;
      const text = `To remove the exposed blobs from the history of ${which}, first migrate, commit and push. Then run this in a fresh clone:`;
      return command ? { text, command } : [];
    }),
  ];
}

function shows({ findings }: AuditResult, wanted: Remark["code"]): boolean {
  return findings.some(({ code }) => code === wanted);
}

/** The findings that were not accepted, and that are no file's own. */
export function runFindings(results: readonly AuditResult[], { findings }: AuditSummary): Finding[] {
  const own = new Set(
    results.flatMap(({ location, status, unclaimed, findings }) =>
      [unclaimed ? "unclaimed" : status, ...findings.map(({ code }) => code)].map((code) => `${code} ${location}`),
    ),
  );
  return findings.filter(
    ({ accepted, level, code, locations: [first] }) =>
      accepted === null && (level === "note" || !own.has(`${code} ${first}`)),
  );
}

export function aboutCopies(results: readonly AuditResult[]): string[] {
  const { length } = results.filter(isQuietCopy);
  if (length === 0) return [];
  const which =
    length === 1 ? "One is an old version or a copy that needs" : `${length} are old versions or copies that need`;
  return [`${which} no attention.`];
}

export function verdictOf({ passed, needAttention, failed, findings, scope }: AuditSummary): string {
  const open = findings.filter(({ accepted }) => accepted === null);
  const exceptions = [
    ...(scope.exposed.length > 0 ? ["the copies of --exposed"] : []),
    ...(open.length < findings.length ? ["what was accepted"] : []),
  ];
  const but = exceptions.length > 0 ? `, but for ${exceptions.join(" and ")}` : "";
  if (passed) return `Passed: ${scope.noKeys ? "no plaintext was found" : "nothing is exposed"}${but}.`;
  const stops = open.filter(({ level }) => level === "stop");
  const codes = [...new Set((stops.length + failed > 0 ? stops : open).map(({ code }) => code))].sort();
  const files = `${plural(needAttention, "file")} ${needAttention === 1 ? "needs" : "need"} attention`;
  const what = needAttention > 0 ? files : stops.length > 0 ? plural(stops.length, "stop") : "--strict fails on notes";
  return `Failed: ${what}${codes.length > 0 ? ` [${codes.join(", ")}]` : ""}.`;
}

/** One line. */
export function scopeOf({ scope }: AuditSummary): string {
  const { locations, deployments, workspace, exclude, shard, local, noKeys, history, gitHistory, places } = scope;
  const few = (names: readonly string[]): string =>
    names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
  const parts = [
    few(locations),
    deployments.length > 0 && `only ${few(deployments)}`,
    workspace && `only the workspace ${workspace}`,
    scope.onlyKeys.length > 0 && `only states under ${few(scope.onlyKeys)}`,
    shard && `only shard ${shard}`,
    noKeys ? "no keys or backends" : local ? "no remote backends" : history ? "with old versions" : "no old versions",
    gitHistory ? "with git history" : "no git history",
    places.length > 0 && `all states in ${few(places)}`,
    scope.exposed.length > 0 && `the secrets in ${few(scope.exposed)}`,
    exclude.length > 0 && `except ${few(exclude)}`,
  ];
  return `Scope: ${parts.filter(Boolean).join("; ")}.`;
}

/** Each exception that was made, with its reason. */
export function acceptances({ findings }: AuditSummary): string[] {
  return findings.flatMap((finding) =>
    finding.accepted === null ? [] : `${sentenceOf(finding)} [${finding.code}]. Accepted: ${finding.accepted}`,
  );
}

/** What the run does not show. */
export function limits({ counts, scope, notRequested }: AuditSummary): string[] {
  const unopened = scope.noKeys
    ? "No key was used, so nothing shows that the encrypted files open."
    : "Old and unclaimed envelopes are decrypted only where an old key or a policy is given.";
  return [...(counts.encrypted > 0 ? [unopened] : []), ...notRequested];
}

export function aboutOldKeys({ oldKeys }: AuditSummary): string[] {
  return oldKeys.map(
    ({ name, source, files }) =>
      `${source === "flag" ? name : name.charAt(0).toUpperCase() + name.slice(1)} opens ${files > 0 ? plural(files, "file") : "no file"}.`,
  );
}

export function aboutFallbacks({ unusedFallbacks, scope }: AuditSummary): string[] {
  const byMethod = new Map<string, UnusedFallback[]>();
  for (const each of unusedFallbacks ?? []) memo(byMethod, each.method, () => []).push(each);
  const unused = Array.from(byMethod, ([method, all]) => {
    const files = all.reduce((sum, each) => sum + each.files, 0);
    const names = all.map(({ deployment }) => (deployment === "." ? "this root module" : deployment));
    const whose =
      names.slice(0, 5).join(", ") + (names.length > 5 ? ` and ${names.length - 5} more, which --json lists` : "");
    return `The fallback ${method} is not used by ${files === 1 ? "the" : "any of the"} ${plural(files, "file")} of ${whose}.`;
  });
  const unseen = scope.history ? "CI artifacts" : "Earlier versions, CI artifacts";
  return unused.length > 0 ? [...unused, `${unseen} and other projects may still need those keys.`] : [];
}

/** The key that opened it, or else what the envelope claims. */
export function keyOf({ key, keyProviders, keyVersion, members }: AuditResult): string {
  if (members) return `any of ${members.map(({ name }) => name).join(", ")}`;
  const version = key?.version ?? keyVersion;
  return [key?.id ?? keyProviders.join(", "), version && `(key version ${version})`].filter(Boolean).join(" ");
}

export function remarks({ findings, error, git, accepted, unclaimed }: AuditResult): string[] {
  const more = git && git.refs.length > 3 ? ` and ${git.refs.length - 3 + git.moreRefs} more` : "";
  const refs = git?.refs.length ? `, in ${git.refs.slice(0, 3).join(", ")}${more}` : "";
  return [
    ...(git ? [`in git since ${git.date.slice(0, 10)}${refs}`] : []),
    ...(unclaimed ? ["unclaimed"] : []),
    ...findings.map(({ message }) => message),
    ...(error ? [error.message] : []),
    ...(accepted === null ? [] : [`accepted: ${accepted}`]),
  ];
}

/** Its owner, where a run has more than one, and the copies that have it. */
export function whereExposed({ deployment, workspace, locations }: ExposedSecret): string {
  const more = locations.length > 1 ? ` and ${plural(locations.length - 1, "other file")}` : "";
  return [
    deployment !== "." && deployment,
    workspace && workspace !== "default" && `workspace ${workspace}`,
    `in ${locations[0]}${more}`,
  ]
    .filter(Boolean)
    .join(", ");
}

export function fateOf({ name, state, exposedSince, foundIn: [now], accepted }: ExposedSecret): string {
  return [
    now && now.name !== name && !name.startsWith(`${now.name}.`) ? `live as ${now.name}` : state,
    exposedSince && `exposed since ${exposedSince.slice(0, 10)}`,
    accepted && `accepted: ${accepted}`,
  ]
    .filter(Boolean)
    .join(", ");
}

export function aboutSecrets({ secrets, findings }: AuditSummary): string[] {
  if (!secrets) return [];
  const counts = { live: 0, unknown: 0, changed: 0 };
  for (const { state } of secrets) counts[state]++;
  const isShort = findings.some(({ code, accepted }) => code === "secrets-incomplete" && accepted === null);
  const caveat = isShort && counts.changed === secrets.length ? " The list may be short: see the notes." : "";
  if (secrets.length === 0) return [`No exposed secret was found.${caveat}`];
  const each = secrets.length === 1 ? "The one exposed secret has" : `All ${secrets.length} exposed secrets have`;
  return [
    counts.changed === secrets.length
      ? `${each} been changed.${caveat}`
      : `${tally(secrets.length, counts, "exposed secret")}.`,
  ];
}
