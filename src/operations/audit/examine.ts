import { errorReport } from "../../core/error-report.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import type { Accepting } from "../../deployments/acceptance.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { isCurrent, type TargetCall } from "../../engine/engine.ts";
import { isArtifact } from "../../format/copies.ts";
import { isForRecoveryOnly } from "../../format/key-group.ts";
import { isEmpty, type Recognised, recognise } from "../../format/recognise.ts";
import { oldFormat } from "../../inventory/origin.ts";
import { isVacant } from "../../inventory/owning/rivals.ts";
import type { BatchOptions } from "../../inventory/parallel.ts";
import { copiesAt, type Decrypted, decrypt, isMidRewrite, storedBytes } from "../../inventory/read.ts";
import { lastWritten, originalOf, type StateRef } from "../../inventory/reference.ts";
import { beginsAsEnvelope } from "../../inventory/versions.ts";
import { reportOn } from "../report.ts";
import { type Depth, withOldKeys } from "./depth.ts";
import { ageFindings, hasPolicy, keyFindings, type Policy } from "./policy.ts";
import { type AuditResult, blank, type Remark } from "./result.ts";
import { secretNames } from "./secrets.ts";

export interface AuditOptions extends BatchOptions, TargetCall, Policy, Depth, Accepting {
  /** List the names of what is sensitive in plaintext files. */
  readonly secrets?: boolean | undefined;
}

/** Further remarks on a stored file that has been recognised, and opened if it can be. */
export type Surroundings = (
  ref: StateRef,
  stored: Uint8Array,
  file: Recognised,
  opened?: Decrypted,
) => Promise<Remark[]>;

/** All that is reported of one file. It does not throw. */
export async function examine(ref: StateRef, options: AuditOptions, around?: Surroundings): Promise<AuditResult> {
  const unclaimed = ref.claim.basis === "unclaimed";
  // A store that fails here fails the reading too, and says why there.
  const [result, written, known] = await Promise.all([
    statusOf(ref, options, around).then((own) => withPlaintextBeside(own, ref, options)),
    lastWritten(ref, options).catch(() => undefined),
    options.maxAgeMs && ref.slot?.store.written?.(ref.slot.name, options).catch(() => undefined),
  ]);
  // Earlier versions and copies in archives are old by nature.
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

export async function statusOf(ref: StateRef, options: AuditOptions, around?: Surroundings): Promise<AuditResult> {
  let file: Recognised | undefined;
  try {
    if (await isMidRewrite(ref)) return blank(reportOn(ref), "mid-rewrite");
    const isUnclaimed = ref.claim.basis === "unclaimed";
    const { deployment, neighbours = [deployment] } = ref.claim;
    const isAsked = !isUnclaimed && (!ref.isUnnamed || options.history || hasPolicy(options, deployment.site));
    const holders = options.noKeys ? [] : isAsked ? [deployment] : await withOldKeys(neighbours);
    const opens = holders.length > 0;
    if (!opens && ref.isUnnamed && !ref.readFragment && (await beginsAsEnvelope(ref, options)))
      return blank(reportOn(ref), "encrypted");
    const stored = await storedBytes(ref, options);
    const isShared = ref.claim.doubt?.kind === "shared" && isVacant(stored);
    if (isEmpty(stored) || isShared) return blank(reportOn(ref), "empty");
    const found = recognise(stored);
    if (isArtifact(found)) throw artifact();
    file = found;
    const findings: Remark[] = file.savedAs
      ? [{ code: "not-utf8", message: `saved as ${file.savedAs}, which OpenTofu does not read` }]
      : [];

    if (file.kind !== "envelope" || options.noKeys) findings.push(...((await around?.(ref, stored, file)) ?? []));
    if (file.kind !== "envelope") {
      const secrets = options.secrets ? { secrets: secretNames(file) } : {};
      return { ...blank(reportOn(ref, file), "plaintext", file), findings, ...secrets };
    }
    const envelope = file;
    const open = (holder: Deployment): Promise<Decrypted> =>
      decrypt({ ...ref.claim, deployment: holder }, envelope, { ...options, everyMember: true, copies: copiesAt(ref) });
    const opened = isUnclaimed ? await withAnyOf(holders, open) : opens ? await open(deployment) : undefined;
    if (!opened) return { ...blank(reportOn(ref, file), "encrypted", file), findings };
    // A backup for recipients is meant to be under no other key.
    const isBackup = !(ref.claim.live ?? ref.claim.mayBeLive) && !opened.engine && isForRecoveryOnly(file.meta);
    const status = isCurrent(opened) || isBackup ? "current" : "fallback";
    const result = blank(reportOn(ref, opened.plaintext, opened.workspace), status, file);
    const { origin } = opened.plaintext;
    const message = oldFormat(ref, { meta: file.meta, origin });
    if (message && !isUnclaimed) findings.push({ code: "old-format", message });
    const keys = new Map(opened.group?.keys.map(({ name, type, id, version }) => [name, { type, id, version }]));
    return {
      ...result,
      members: result.members?.map((member) => ({ ...member, key: keys.get(member.name) ?? null })) ?? null,
      origin: origin ?? null,
      method: opened.method ?? null,
      key: opened.keyName ?? null,
      findings: [
        ...findings,
        ...(isUnclaimed ? [] : keyFindings(ref.claim, opened, options)),
        ...((await around?.(ref, stored, file, opened)) ?? []),
      ],
    };
  } catch (error) {
    return { ...blank(reportOn(ref, file), "unreadable", file), error: errorReport(error, ref.label) };
  }
}

/** One deployment's key of today may be another's old key, which counts. Another team's key is none of our business. */
async function withAnyOf(
  holders: readonly Deployment[],
  open: (holder: Deployment) => Promise<Decrypted>,
): Promise<Decrypted | undefined> {
  let opened: Decrypted | undefined;
  for (const holder of holders) {
    opened = await open(holder).catch(() => opened);
    if (opened && !isCurrent(opened)) break;
  }
  return opened;
}

function artifact(): TofucryptError {
  return new TofucryptError("malformed", "it is a zip archive with a plan in it", { hint: "unpack it first" });
}
