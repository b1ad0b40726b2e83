import { errorReport } from "../../core/error-report.ts";
import { factsOf } from "../../core/paths.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import { isEncryptedFragment } from "../../inventory/fragments.ts";
import { inParallel } from "../../inventory/parallel.ts";
import { storedBytes } from "../../inventory/read.ts";
import { pathOf, type StateRef } from "../../inventory/reference.ts";
import type { Container } from "../../inventory/unpacking/containers.ts";
import { hasRemoteHistory, mayHaveLeftovers, versionRef, versionsOf } from "../../inventory/versions.ts";
import { reportOn } from "../report.ts";
import type { CopyExaminer } from "./copies.ts";
import { type AuditOptions, examine, type Surroundings } from "./examine.ts";
import type { Exposure } from "./exposure.ts";
import { type AuditResult, blank } from "./result.ts";

/** A result for each stored file, and then for each copy inside another file. */
export async function* auditFiles(
  { refs, failures, containers }: Discovery,
  examiner: CopyExaminer,
  { exposure, around }: { exposure: Exposure; around: Surroundings },
  options: AuditOptions,
): AsyncGenerator<AuditResult> {
  async function inContainer(container: Container): Promise<AuditResult[]> {
    const results = await examiner.inContainer(container);
    if (!("path" in container) || !results.some(isPlaintext)) return results;
    const spread = await exposure(container.path).catch(() => []);
    return results.map((each) => (isPlaintext(each) ? { ...each, findings: [...each.findings, ...spread] } : each));
  }

  for (const failure of failures)
    yield { ...blank(reportOn(failure), "unreadable"), error: errorReport(failure.error, failure.label) };
  const strangers: (readonly [StateRef, AuditResult])[] = [];
  const examined = inParallel(refs, options, async (ref) => [ref, await examine(ref, options, around)] as const);
  for await (const [ref, result] of examined) {
    options.signal?.throwIfAborted();
    examiner.noteState(ref.claim, result);
    if (ref.readFragment) yield await judgeFragment(ref.readFragment, result, examiner, options);
    else if (result.error?.code === "malformed" && result.kind === null) strangers.push([ref, result]);
    else yield result;
  }
  options.signal?.throwIfAborted();

  // What was taken for a state, and is none, may still hold one.
  for (const [ref, unreadable] of strangers) {
    const { label, claim, version = null } = ref;
    const path = pathOf(ref);
    const gaps = examiner.gaps.length;
    const inside = await inContainer(path ? { label, claim, path, size: factsOf(path)?.size ?? 0 } : ref);
    const isArchive =
      inside.length > 0 && !inside.some(({ findings }) => findings.some(({ code }) => code === "other-text"));
    if (inside.some(isPlaintext) || (isArchive && !claim.live)) yield* inside.map((result) => ({ ...result, version }));
    else {
      // Its error says it already.
      examiner.gaps.length = gaps;
      yield unreadable;
    }
  }
  for (const container of containers) yield* await inContainer(container);
}

/** A fragment counts as plaintext unless it is seen to be encrypted. `unreadable` is the result that says what it is. */
async function judgeFragment(
  read: StateRef["read"],
  unreadable: AuditResult,
  { gaps }: CopyExaminer,
  options: AuditOptions,
): Promise<AuditResult> {
  const { location } = unreadable;
  const fragment: AuditResult = { ...unreadable, findings: [{ code: "incomplete", message: "incomplete" }] };
  try {
    if (isEncryptedFragment(await storedBytes({ read }, options))) return fragment;
  } catch (error) {
    return { ...unreadable, error: errorReport(error, location) };
  }
  if (options.secrets) gaps.push({ location, reason: "is only a part of a state, so its secrets were not listed" });
  return { ...fragment, status: "plaintext", kind: "state", error: null };
}

function isPlaintext({ status }: AuditResult): boolean {
  return status === "plaintext";
}

/**
 * Adds the leftovers of remote states, and with `history` all their earlier versions. Those of local states are
 * backups, which discovery has found as files.
 */
export async function withVersions(discovery: Discovery, options: AuditOptions): Promise<Discovery> {
  const states = [...discovery.refs, ...(discovery.remains ?? [])];
  const isExpanded = (ref: StateRef): boolean => options.history || mayHaveLeftovers(ref);
  const all = {
    refs: states.filter((ref) => !isExpanded(ref)),
    failures: [...discovery.failures],
    notCovered: [...discovery.notCovered],
  };
  const expand = async (ref: StateRef): Promise<void> => {
    const { slot, label } = ref;
    try {
      const versions = hasRemoteHistory(ref) ? await versionsOf(ref, options) : undefined;
      if (!slot?.store.history)
        all.notCovered.push({
          location: label,
          reason: "is in a backend that keeps no history that tofucrypt can read",
        });
      const deleted = versions?.length && !versions.some(({ current }) => current);
      all.refs.push(
        ...(deleted ? [] : [ref]),
        ...(versions ?? []).filter(({ current }) => !current).map((version) => versionRef(ref, version)),
      );
    } catch (error) {
      all.failures.push({ label, error });
    }
  };
  for await (const _ of inParallel(states.filter(isExpanded), options, expand));
  return { ...discovery, ...all };
}
