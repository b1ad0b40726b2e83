import { basename } from "node:path";
import { type ErrorReport, errorReport } from "../../core/error-report.ts";
import { factsOf } from "../../core/paths.ts";
import type { Call } from "../../core/plugins.ts";
import { GLANCE_BYTES, glance } from "../../format/glance.ts";
import type { Discovery } from "../../inventory/finding/discover.ts";
import { isEncryptedFragment } from "../../inventory/fragments.ts";
import type { Inventory } from "../../inventory/inventory.ts";
import { suggestsPlan } from "../../inventory/owning/saved-plans.ts";
import { closerFor, inParallel } from "../../inventory/parallel.ts";
import { storedBytes } from "../../inventory/read.ts";
import { type NotCovered, pathOf, type StateRef } from "../../inventory/reference.ts";
import type { Container } from "../../inventory/unpacking/containers.ts";
import { readHead } from "../../inventory/walk.ts";
import { isStaged, isStateName } from "../../stores/local/names.ts";
import { abandonedFiles } from "../../transaction/scratch.ts";
import { reportOn } from "../report.ts";
import type { CopyExaminer } from "./copies.ts";
import { wantsSecrets } from "./depth.ts";
import { type AuditContext, type AuditOptions, examine } from "./examine.ts";
import { type AuditResult, blank, couldNotJudge, type Remark } from "./result.ts";
import type { Verdicts } from "./verdicts.ts";

/** A result for each stored file, and then for each copy inside another file. */
export async function* auditFiles(
  { site, deployments }: Inventory,
  { refs, failures, containers, backups, folders, isWanted }: Discovery,
  examiner: CopyExaminer,
  context: AuditContext & { readonly verdicts: Verdicts },
  options: AuditOptions,
): AsyncGenerator<AuditResult> {
  const fileAt = (path: string): Container => ({ label: site.files.label(path), path, size: factsOf(path)?.size ?? 0 });
  async function inContainer(container: Container, kind?: "backup", gaps?: NotCovered[]): Promise<AuditResult[]> {
    const results = await examiner.inContainer(container, kind, gaps);
    if (!("path" in container) || !results.some(isPlaintext)) return results;
    const spread = await context.verdicts.exposureOf(container.path).catch(() => []);
    return results.map((each) => (isPlaintext(each) ? { ...each, findings: [...each.findings, ...spread] } : each));
  }

  for (const failure of failures)
    yield { ...blank(reportOn(failure), "unreadable"), error: errorReport(failure.error, failure.label) };
  const malformed: (readonly [StateRef, AuditResult])[] = [];
  const examined = inParallel(refs, options, async (ref) => [ref, await examine(ref, options, context)] as const);
  const done = closerFor(refs);
  for await (const [ref, result] of examined) {
    done(ref);
    options.signal?.throwIfAborted();
    examiner.noteState(ref.claim, result);
    if (ref.readFragment) yield await judgeFragment(ref.readFragment, result, examiner, options);
    else if (result.error?.code === "malformed" && isStaged(ref.label)) yield await halfWritten(ref, result, options);
    else if (couldNotJudge(result) && (result.unclaimed || (ref.versionOf && result.kind === null)))
      examiner.gaps.push(unread(ref.label, result.error as ErrorReport));
    else if (result.error?.code === "malformed" && result.kind === null && !result.unclaimed)
      malformed.push([ref, result]);
    else yield result;
  }
  options.signal?.throwIfAborted();

  // A file that is not the state that it was taken for may still hold one.
  for (const [ref, unreadable] of malformed) {
    const { label, claim, version = null } = ref;
    const path = pathOf(ref);
    const gaps: NotCovered[] = [];
    const inside = await inContainer(path ? { ...fileAt(path), label, claim } : ref, undefined, gaps);
    const isArchive = inside.length > 0 ? !inside.some(isInOtherText) : path !== undefined && isPlainArchive(path);
    if (inside.some(isPlaintext) || (isArchive && !claim.live)) {
      examiner.gaps.push(...gaps);
      yield* inside.map((result) => ({ ...result, version }));
    } else yield unreadable;
  }
  for (const container of containers) yield* await inContainer(container);

  for (const path of backups) yield* await inContainer(fileAt(path), "backup");
  for (const path of folders.length > 0 ? (await abandonedFiles(deployments.inputs.env)).filter(isWanted) : [])
    for (const result of await inContainer(fileAt(path), "backup")) yield { ...result, findings: [LEFT_BEHIND] };
}

const LEFT_BEHIND: Remark = { code: "left-behind", message: "a run that was killed left it" };

function unread(location: string, { message, hint }: ErrorReport): NotCovered {
  return { location, reason: `could not be read: ${message}`, hint: hint ?? undefined };
}

/** Judges a file that a killed run began to write, by its first bytes. */
async function halfWritten(ref: StateRef, unreadable: AuditResult, call: Call): Promise<AuditResult> {
  const start = await ref.read(call).catch(() => undefined);
  const status = !start ? "unreadable" : isEncryptedFragment(start) ? "encrypted" : "plaintext";
  return start ? { ...unreadable, status, error: null, container: ref.label, findings: [LEFT_BEHIND] } : unreadable;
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
  if (wantsSecrets(options))
    gaps.push({ location, reason: "is only a part of a state, so its secrets were not listed" });
  return { ...fragment, status: "plaintext", kind: "state", error: null };
}

function isPlaintext({ status }: AuditResult): boolean {
  return status === "plaintext";
}

function isInOtherText({ findings }: AuditResult): boolean {
  return findings.some(({ code }) => code === "other-text");
}

/** An archive that is not named like a state or a plan, such as a bundle of code that a hook passes on. */
function isPlainArchive(path: string): boolean {
  if (isStateName(basename(path)) || suggestsPlan(basename(path))) return false;
  return (glance(readHead(path, new Uint8Array(GLANCE_BYTES))) ?? "text") !== "text";
}
