import { fails } from "../../core/findings.ts";
import { givenPath } from "../../core/given-path.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import { NONE_UNCLAIMED } from "../../inventory/finding/unclaimed.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { originalOf } from "../../inventory/reference.ts";
import { type Coverage, countBy, coverageReport, noteCoverage, noteGaps } from "../report.ts";
import { adviceOn, fallbacksOf } from "./configuration.ts";
import { CopyExaminer } from "./copies.ts";
import { examines, wantsSecrets } from "./depth.ts";
import { type Evidence, evidenceOf } from "./evidence.ts";
import type { AuditOptions } from "./examine.ts";
import { auditFiles } from "./files.ts";
import type { GitHistory } from "./git-history.ts";
import { OldKeys, type TriedKey } from "./old-keys.ts";
import { checkPolicy } from "./policy.ts";
import { ReaderAudit } from "./readers.ts";
import { type AuditResult, couldNotJudge, needsAttention, STATUSES, type Status } from "./result.ts";
import type { ExposedSecret, SecretList } from "./secrets/list.ts";
import { Verdicts } from "./verdicts.ts";
import { copiesOutOfReach, withVersions } from "./versions.ts";

export interface AuditSummary extends Coverage, Evidence {
  readonly type: "summary";
  /** In its scope nothing is exposed, and everything was examined or accepted. */
  readonly passed: boolean;
  readonly files: number;
  readonly counts: Readonly<Record<Status, number>>;
  /** How many of the files are archive copies that opened. */
  readonly archiveCopies: number;
  /** The files that a stop names, unless it was accepted. */
  readonly needAttention: number;
  /** Files that could not be judged, as during an outage. They are counted as unreadable too. */
  readonly failed: number;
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
  const counts = countBy(STATUSES);
  const totals = { files: 0, archiveCopies: 0, needAttention: 0, failed: 0 };
  const uses = new Map(
    discovery.deployments.map(({ name }) => [name, { files: 0, methods: new Set<string | null>() }]),
  );
  const ownerless = new Map(
    files.refs.flatMap((ref) => {
      const state = ref.versionOf ?? ref;
      return ["url", "unclaimed"].includes(ref.claim.basis)
        ? [[ref.label, originalOf(state) ?? state.label] as const]
        : [];
    }),
  );
  const lackingInputs = new Set<string | null>();
  const counted = (given: AuditResult): AuditResult => {
    const result = verdicts.record(given);
    const use = uses.get(result.deployment ?? "");
    if (use) Object.assign(use, { files: use.files + 1, methods: use.methods.add(result.method) });
    if (result.error?.code === "missing-variable") lackingInputs.add(result.deployment);
    counts[result.status]++;
    secrets?.add(result, ownerless.get(result.location));
    totals.files++;
    totals.archiveCopies += Number(result.origin !== null);
    totals.needAttention += Number(needsAttention(result));
    totals.failed += Number(couldNotJudge(result));
    return result;
  };

  const lens = { oldKeys, secrets, around: verdicts.around, exposure: verdicts.exposure };
  for await (const result of auditFiles(inventory, files, examiner, lens, options)) yield counted(result);
  const repositories: GitHistory[] = [];
  if (evidence.scope.gitHistory) {
    const { auditGitHistory } = await import("./git-history.ts");
    for await (const result of auditGitHistory(
      inventory,
      discovery,
      examiner,
      [...verdicts.passphrases.keys()],
      options,
    )) {
      if ("status" in result) yield counted(result);
      else if ("text" in result) verdicts.recordCommitted(result.text, result.location);
      else repositories.push(result);
    }
  }
  options.signal?.throwIfAborted();

  // The keys for a URL are no tofu's configuration.
  const owners = discovery.refs.flatMap(({ claim }) => (claim.basis === "url" ? [] : claim.deployment));
  const met = new Set([...discovery.deployments, ...owners]);
  await readers.finish(findings);
  if (secrets) {
    const { addNamed, addSaved } = await import("./secrets/sources.ts");
    for (const location of options.exposed ?? []) await addNamed(secrets, inventory, examiner, location, options);
    for (const deployment of met) await addSaved(secrets, deployment);
    await secrets.compareWith(await discovery.everyShard(), options);
  }
  const exposed = secrets?.judge(findings, new Set(discovery.refs)) ?? null;
  // Without keys it is a quick check of the files in hand, unless it was asked for more.
  const isThorough = (): boolean => !options.noKeys;
  const outOfReach = await copiesOutOfReach(discovery.refs, options);
  // A file that needs such a key has said so itself.
  const untried =
    options.ownKeysSuffice && counts.encrypted === 0
      ? []
      : oldKeys.gaps.filter(({ location }) => !lackingInputs.has(location));
  noteCoverage(findings, files, isThorough);
  noteGaps(findings, [...readers.gaps, ...examiner.gaps, ...untried, ...verdicts.unappliedPolicies()], isThorough);
  noteGaps(findings, [...unclaimed.gaps, ...outOfReach, ...examiner.gitGaps], () => true);
  for (const deployment of met) {
    for (const concern of await adviceOn(deployment))
      findings.add(concern, { location: deployment.name, deployment: deployment.name });
    deployment.close();
  }
  const coverage = coverageReport(files, findings);
  const complete =
    !discovery.filtered &&
    !options.noKeys &&
    !coverage.findings.some((finding) => finding.code === "unclaimed" && fails(finding, false)) &&
    counts.unreadable + counts["mid-rewrite"] + coverage.notCovered.length === 0;
  const unusedFallbacks: UnusedFallback[] = [];
  for (const deployment of complete ? discovery.deployments : []) {
    const { name, folder } = deployment;
    const { files = 0, methods } = uses.get(name) ?? {};
    const isUnused = (method: string): boolean =>
      !methods?.has(method) && !oldKeys.isInUse(deployment, method) && !readers.methods.get(name)?.has(method);
    const unused = files === 0 ? [] : (await fallbacksOf(deployment)).filter(isUnused);
    unusedFallbacks.push(...unused.map((method) => ({ root: folder.name, deployment: name, method, files })));
  }
  yield {
    type: "summary",
    passed: totals.failed === 0 && !coverage.findings.some((finding) => fails(finding, false)),
    ...evidence,
    ...totals,
    counts,
    ...coverage,
    unusedFallbacks: complete ? unusedFallbacks : null,
    oldKeys: oldKeys.tried(),
    secrets: exposed,
    repositories,
  };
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
