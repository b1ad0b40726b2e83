import { createHash } from "node:crypto";
import { errorReport } from "../../core/error-report.ts";
import { hasCode, TofucryptError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { isPublished } from "../../core/published.ts";
import type { Accepting } from "../../deployments/acceptance.ts";
import { isCurrent, type TargetCall } from "../../engine/engine.ts";
import { isArtifact } from "../../format/copies.ts";
import type { Envelope } from "../../format/envelope.ts";
import { isForRecoveryOnly } from "../../format/key-group.ts";
import { isEmpty, type Plaintext, type Recognised, recognise } from "../../format/recognise.ts";
import { oldFormat } from "../../inventory/origin.ts";
import { isVacant } from "../../inventory/owning/rivals.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import { copiesAt, type Decrypted, decrypt, isMidRewrite, storedBytes } from "../../inventory/read.ts";
import { isOurCopy, lastWritten, originalOf, type StateRef, subjectOf } from "../../inventory/reference.ts";
import { beginsAsEnvelope } from "../../inventory/versions.ts";
import { reportOn } from "../report.ts";
import type { Depth } from "./depth.ts";
import type { OldKeys, Openers } from "./old-keys.ts";
import { ageFindings, hasPolicy, keyFindings, type Policy } from "./policy.ts";
import { type AuditResult, blank, type Remark, type Status } from "./result.ts";
import type { SecretList } from "./secrets/list.ts";

// The status of one file: read it, recognise it, and try its own keys and then the old ones.

export interface AuditOptions extends BatchOptions, TargetCall, Policy, Depth, Accepting {
  /** List the secrets in every exposed copy, and compare them with the states in use. */
  readonly secrets?: boolean | undefined;
  /** The locations of further copies that count as exposed. */
  readonly exposed?: readonly string[] | undefined;
  /** For a caller that asks only which key each file needs: no old key is tried on a file that its own keys open. */
  readonly ownKeysSuffice?: boolean | undefined;
  /** A file with the output of `tofu providers schema -json`. */
  readonly schemas?: string | undefined;
  /** A note fails the audit too. */
  readonly strict?: boolean | undefined;
  /** It is only recorded in the evidence. */
  readonly recoveryKeyFile?: string | undefined;
}

/** A stored file that has been recognised, and opened if it can be. */
export interface Examined {
  readonly ref: StateRef;
  readonly stored: Uint8Array;
  readonly file: Recognised;
  readonly opened?: Decrypted | undefined;
}

/** What one file's examination needs from the rest of the run. */
export interface AuditContext {
  readonly oldKeys?: OldKeys;
  /** Checks what lies around the file: its readers, its key, its lock table and git. */
  readonly verdicts?: { remarksOn(examined: Examined): Promise<Remark[]> };
  /** Collects the secrets of each exposed file. */
  readonly secrets?: SecretList | undefined;
  /** The user says that it is exposed, whatever its key. */
  readonly isExposed?: boolean;
  /** Whether its own keys must open it. By default they must, unless it is an old version that nobody asked for. */
  readonly isAsked?: boolean;
}

const PUBLISHED: Remark = { code: "published", message: "it has only published outputs, none of them sensitive" };

/** All that is reported of one file. It does not throw. */
export async function examine(ref: StateRef, options: AuditOptions, context: AuditContext): Promise<AuditResult> {
  const unclaimed = ref.claim.basis === "unclaimed";
  // Errors of the two times are dropped: a store that fails there also fails the reading, which reports the cause.
  const [result, written, known] = await Promise.all([
    statusOf(ref, options, context).then((own) => withPlaintextBeside(own, ref, options)),
    lastWritten(ref, options).catch(() => undefined),
    options.maxAgeMs && ref.slot?.store.written?.(ref.slot.name, options).catch(() => undefined),
  ]);
  // The maximum age does not apply to earlier versions, which have no slot.
  const isAged = ref.slot && !unclaimed && !result.error && result.status !== "empty";
  return {
    ...result,
    unclaimed,
    version: ref.version ?? null,
    copyOf: originalOf(ref) ?? null,
    lastWritten: written?.toJSON() ?? null,
    findings: [...result.findings, ...(isAged ? ageFindings(written, known || undefined, options) : [])],
  };
}

async function withPlaintextBeside(result: AuditResult, ref: StateRef, call: Call): Promise<AuditResult> {
  const { slot } = ref.versionOf ?? ref;
  if (!slot || result.error || result.status === "empty") return result;
  try {
    const message = await slot.store.plaintextBeside?.(slot.name, call);
    if (!message) return result;
    return { ...result, status: "plaintext", findings: [{ code: "plaintext-beside", message }, ...result.findings] };
  } catch (error) {
    return { ...result, status: "unreadable", error: errorReport(error, ref.label) };
  }
}

/** The part of a result that follows from the file's bytes and keys. A failure gives the status "unreadable". */
export async function statusOf(ref: StateRef, options: AuditOptions, context: AuditContext = {}): Promise<AuditResult> {
  const { oldKeys, verdicts } = context;
  let [file, sha256]: [Recognised | undefined, string | null] = [undefined, null];
  const resultAs = (status: Status): AuditResult => ({ ...blank(reportOn(ref, file), status, file), sha256 });
  const secretsOf = async (content: Plaintext | false | undefined): Promise<Pick<AuditResult, "secrets">> =>
    context.secrets && content ? { secrets: await context.secrets.namesIn(content) } : {};
  try {
    if (await isMidRewrite(ref)) return resultAs("mid-rewrite");
    const { deployment, basis } = ref.claim;
    // Old and unclaimed envelopes are many. They are decrypted only on request, or where an old key could open them.
    const { isAsked = !ref.isUnnamed || options.history === true || hasPolicy(options, deployment.site) } = context;
    const mustOpen = basis !== "unclaimed" && (isAsked || oldKeys?.areKnownFor(deployment) === true);
    const triesKeys = !options.noKeys && (mustOpen || oldKeys?.isEmpty === false);
    if (!triesKeys && isOurCopy(ref) && !ref.versionOf) context.secrets?.addUnopened(ref.label);
    if (!triesKeys && ref.isUnnamed && !ref.readFragment && (await beginsAsEnvelope(ref, options)))
      return resultAs("encrypted");
    const stored = await storedBytes(ref, options);
    sha256 = createHash("sha256").update(stored).digest("hex");
    const isShared = ref.claim.doubt?.kind === "shared" && isVacant(stored);
    if (isEmpty(stored) || isShared) return resultAs("empty");
    const found = recognise(stored);
    if (isArtifact(found)) throw artifact();
    file = found;
    if (!ref.claim.live && isPublished(file)) return { ...resultAs("empty"), findings: [PUBLISHED] };
    const findings: Remark[] = file.savedAs
      ? [{ code: "not-utf8", message: `saved as ${file.savedAs}, which OpenTofu does not read` }]
      : [];

    if (file.kind !== "envelope" || options.noKeys)
      findings.push(...((await verdicts?.remarksOn({ ref, stored, file })) ?? []));
    if (file.kind !== "envelope") return { ...resultAs("plaintext"), findings, ...(await secretsOf(file)) };
    if (!triesKeys) return { ...resultAs("encrypted"), findings };
    const { own, failure, old } = await tryKeys(ref, file, oldKeys, options);
    const opened = own ?? old.opened;
    const byOldKey = old.names.length > 0 ? [opensToo(old.names, own !== undefined)] : [];
    // If its own keys do not open a state in use, tofu cannot read it, even though an old key does.
    const isLost = failure && (!opened || (ref.claim.live ?? ref.claim.mayBeLive));
    if (isLost && (mustOpen || !hasCode(failure, "wrong-key", "malformed", "config", "missing-variable")))
      return {
        ...resultAs("unreadable"),
        oldKeys: old.names,
        findings: byOldKey,
        ...(await secretsOf(old.opened?.plaintext)),
        error: errorReport(failure, ref.label),
      };
    if (!opened && old.error) throw old.error;
    if (!opened && isOurCopy(ref)) context.secrets?.addUnopened(ref.label);
    if (!opened) return { ...resultAs("encrypted"), findings };

    // A backup for recipients is meant to be under no other key.
    const isBackup = !(ref.claim.live ?? ref.claim.mayBeLive) && !own?.engine && isForRecoveryOnly(file.meta);
    const status = isCurrent(opened) || isBackup || opened.isAsMember ? "current" : "fallback";
    const result = blank(reportOn(ref, opened.plaintext, opened.workspace), status, file);
    const { origin } = opened.plaintext;
    const message = oldFormat(ref, { meta: file.meta, origin });
    if (message && own) findings.push({ code: "old-format", message });
    if (status === "current") findings.push(...byOldKey);
    if (status === "current" && old.error)
      findings.push({ code: "old-key-unchecked", message: `an old key could not be tried: ${old.error.message}` });
    // A copy of version 1 does not record what its original was.
    const wasExposed = origin ? origin.was !== "primary-key" : isOurCopy(ref);
    const isExposed = context.isExposed || status === "fallback" || old.names.length > 0 || wasExposed;
    const keys = new Map(opened.group?.keys.map(({ name, type, id, version }) => [name, { type, id, version }]));
    return {
      ...result,
      sha256,
      ...(await secretsOf(isExposed && opened.plaintext)),
      oldKeys: old.names,
      members: result.members?.map((member) => ({ ...member, key: keys.get(member.name) ?? null })) ?? null,
      origin: origin ?? null,
      method: opened.method ?? null,
      key: opened.keyName ?? null,
      findings: [
        ...findings,
        ...(own ? keyFindings(ref.claim, own, options) : []),
        ...((await verdicts?.remarksOn({ ref, stored, file, opened })) ?? []),
      ],
    };
  } catch (error) {
    return { ...resultAs("unreadable"), error: errorReport(error, ref.label, ref.versionOf?.label) };
  }
}

/** Tries its deployment's keys, and then every old key of the run. */
async function tryKeys(
  ref: StateRef,
  file: Envelope,
  oldKeys: OldKeys | undefined,
  options: AuditOptions,
): Promise<{ own: Decrypted | undefined; failure: unknown; old: Openers }> {
  const call = { ...options, everyMember: true, copies: copiesAt(ref) };
  const owner = subjectOf(ref).deployment ?? undefined;
  let failure: unknown;
  const keep = (error: unknown): undefined => {
    failure = error;
  };
  const own = owner === undefined ? undefined : await decrypt(ref.claim, file, call).catch(keep);
  options.signal?.throwIfAborted();
  const others = own && options.ownKeysSuffice ? undefined : oldKeys;
  return { own, failure, old: (await others?.tryOn(file, owner, own, call)) ?? { names: [] } };
}

function opensToo([first, ...more]: readonly string[], isAlsoOwn: boolean): Remark {
  const others = more.length > 0 ? ` (and ${more.join(", ")})` : "";
  return { code: "old-key-opens", message: `an old key opens it${isAlsoOwn ? " too" : ""}: ${first}${others}` };
}

function artifact(): TofucryptError {
  return new TofucryptError("malformed", "it is a zip archive with a plan in it", { hint: "unpack it first" });
}
