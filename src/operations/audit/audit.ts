import { fails } from "../../core/findings.ts";
import { givenPath } from "../../core/given-path.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import { NONE_UNCLAIMED } from "../../inventory/finding/unclaimed.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { originalOf, type StateRef } from "../../inventory/reference.ts";
import { type Coverage, coverageReport, noteCoverage, noteGaps } from "../report.ts";
import { adviceOn } from "./configuration.ts";
import { CopyExaminer } from "./copies.ts";
import { examines, wantsSecrets } from "./depth.ts";
import { type Evidence, evidenceOf } from "./evidence.ts";
import type { AuditOptions } from "./examine.ts";
import { auditFiles } from "./files.ts";
import type { GitHistory } from "./git-history.ts";
import { OldKeys, type TriedKey } from "./old-keys.ts";
import { checkPolicy } from "./policy.ts";
import { ReaderAudit } from "./readers.ts";
import type { AuditResult } from "./result.ts";
import type { ExposedSecret, SecretList } from "./secrets/list.ts";
import { Tally, type Totals } from "./tally.ts";
import { Verdicts } from "./verdicts.ts";
import { copiesOutOfReach, withVersions } from "./versions.ts";

// An audit answers whether anything is exposed, and fails on whatever it could not examine. It gathers every copy of
// every state (`versions.ts`, `files.ts`, `git-history.ts`), gives each a status (`examine.ts`, or `copies.ts` for one
// inside another file), and turns the statuses into findings (`verdicts.ts`). Then come the checks that need the whole
// run: readers, secrets and unused fallbacks.

export interface AuditSummary extends Coverage, Evidence, Totals {
  readonly type: "summary";
  /** In its scope nothing is exposed, and everything was examined or accepted. */
  readonly passed: boolean;
  /** Null unless the run was unfiltered and covered everything. History, artifacts and other projects may still need them. */
  readonly unusedFallbacks: readonly UnusedFallback[] | null;
  /** The old keys that were tried on every file. */
  readonly oldKeys: readonly TriedKey[];
  /** With `secrets`: all that the exposed copies give away, each once. */
  readonly secrets: readonly ExposedSecret[] | null;
  /** Each repository that was searched. */
  readonly repositories: readonly GitHistory[];
}

export interface UnusedFallback {
  readonly root: string;
  readonly deployment: string;
  readonly method: string;
  /** How many of that root module's files were examined. */
  readonly files: number;
}

/** Yields the status of each file, and then a summary. It takes no lock and changes nothing. */
export async function* audit(
  inventory: Inventory,
  discovery: Discovery,
  options: AuditOptions,
): AsyncGenerator<AuditResult | AuditSummary> {
  checkPolicy(options, inventory.site);
  const secretList = wantsSecrets(options) ? await loadSecretList(inventory, options) : undefined;
  const unclaimed = examines(options, "unclaimed") ? await discovery.unclaimed() : NONE_UNCLAIMED;
  const evidence = await evidenceOf(inventory, discovery, unclaimed.places, options);
  const states = [...discovery.refs, ...unclaimed.refs];
  const containers = [...discovery.containers, ...unclaimed.containers];
  const files = await withVersions({ ...discovery, refs: states, containers }, options);
  const oldKeys = await OldKeys.of(options.noKeys ? { deployments: [], refs: [] } : discovery);
  const secrets = secretList?.(oldKeys);
  const examiner = new CopyExaminer(inventory, discovery, { oldKeys, secrets }, options);
  const readers = await ReaderAudit.of(inventory, discovery, options);
  const verdicts = new Verdicts(inventory, discovery, readers, options);
  const { findings } = verdicts;
  const tally = new Tally();
  const ownerless = statesOfOwnerless(files.refs);
  const record = (examined: AuditResult): AuditResult => {
    const result = verdicts.record(examined);
    tally.add(result);
    secrets?.add(result, ownerless.get(result.location));
    return result;
  };

  for await (const result of auditFiles(inventory, files, examiner, { oldKeys, secrets, verdicts }, options))
    yield record(result);
  const repositories: GitHistory[] = [];
  if (evidence.scope.gitHistory) {
    const { auditGitHistory } = await import("./git-history.ts");
    const passphrases = [...verdicts.passphrases.keys()];
    for await (const result of auditGitHistory(inventory, discovery, examiner, passphrases, options)) {
      if ("status" in result) yield record(result);
      else if ("text" in result) verdicts.recordCommitted(result.text, result.location);
      else repositories.push(result);
    }
  }
  options.signal?.throwIfAborted();

  // A state at a URL only borrows the working folder's keys, so that folder's configuration is not judged for it.
  const owners = discovery.refs.flatMap(({ claim }) => (claim.basis === "url" ? [] : claim.deployment));
  const deployments = new Set([...discovery.deployments, ...owners]);
  await readers.finish(findings);
  if (secrets) {
    const { addNamed, addSaved } = await import("./secrets/sources.ts");
    for (const location of options.exposed ?? []) await addNamed(secrets, inventory, examiner, location, options);
    for (const deployment of deployments) await addSaved(secrets, deployment);
    await secrets.compareWith(await discovery.everyShard(), options);
  }
  const exposed = secrets?.judge(findings, new Set(discovery.refs)) ?? null;

  // Without keys, the audit is about the files in hand. A gap in those fails it, and one in a deployment does not.
  const names = new Set(discovery.deployments.map(({ name }) => name));
  noteCoverage(findings, files, ({ location, isDeployed }) => !options.noKeys || !(isDeployed || names.has(location)));
  noteGaps(findings, readers.gaps, () => !options.noKeys);
  const outOfReach = await copiesOutOfReach(discovery.refs, options);
  // A deployment that lacks a variable has an error on each of its files already.
  const untried =
    options.ownKeysSuffice && tally.totals.counts.encrypted === 0
      ? []
      : oldKeys.gaps.filter(({ location }) => !tally.of(location).lacksVariable);
  const gaps = [examiner.gaps, unclaimed.gaps, outOfReach, untried, verdicts.unappliedPolicies()];
  noteGaps(findings, gaps.flat(), () => true);
  for (const deployment of deployments) {
    for (const concern of await adviceOn(deployment))
      findings.add(concern, { location: deployment.name, deployment: deployment.name });
    deployment.close();
  }

  const coverage = coverageReport(files, findings);
  const { counts, failed } = tally.totals;
  const sawEverything =
    !discovery.filtered &&
    !options.noKeys &&
    !coverage.findings.some((finding) => finding.code === "unclaimed" && fails(finding, false)) &&
    counts.unreadable + counts["mid-rewrite"] + coverage.notCovered.length === 0;
  yield {
    type: "summary",
    passed: failed === 0 && !coverage.findings.some((finding) => fails(finding, options.strict)),
    ...evidence,
    ...tally.totals,
    ...coverage,
    unusedFallbacks: sawEverything ? await unusedFallbacks(discovery, tally, oldKeys, readers) : null,
    oldKeys: oldKeys.tried(),
    secrets: exposed,
    repositories,
  };
}

/** For each file that no module owns: the location of the state of which it is a version or a copy, or else its own. */
function statesOfOwnerless(refs: readonly StateRef[]): Map<string, string> {
  const ownerless = refs.filter(({ claim }) => claim.basis === "url" || claim.basis === "unclaimed");
  return new Map(
    ownerless.map((ref) => {
      const state = ref.versionOf ?? ref;
      return [ref.label, originalOf(state) ?? state.label];
    }),
  );
}

async function unusedFallbacks(
  { deployments }: Discovery,
  tally: Tally,
  oldKeys: OldKeys,
  readers: ReaderAudit,
): Promise<UnusedFallback[]> {
  const unused: UnusedFallback[] = [];
  for (const deployment of deployments) {
    const { name, folder } = deployment;
    const { files, methods } = tally.of(name);
    for (const method of files > 0 ? await oldKeys.idleFallbacks(deployment) : [])
      if (!methods.has(method) && !readers.methods.get(name)?.has(method))
        unused.push({ root: folder.name, deployment: name, method, files });
  }
  return unused;
}

/** Its code and the schemas are loaded only for a run that needs them. */
async function loadSecretList(
  { site }: Inventory,
  { schemas: file }: AuditOptions,
): Promise<(oldKeys: OldKeys) => SecretList> {
  const [{ SecretList }, { loadSchemas }] = await Promise.all([
    import("./secrets/list.ts"),
    import("../../review/schemas/schemas.ts"),
  ]);
  const schemas = await loadSchemas(file === undefined ? undefined : givenPath(site.folder, file, "the schemas"));
  return (oldKeys) => new SecretList(schemas, oldKeys);
}
