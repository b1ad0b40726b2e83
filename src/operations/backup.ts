import { sameBytes } from "../core/bytes.ts";
import { hasCode, refusal, TofucryptError } from "../core/errors.ts";
import { VERSION } from "../core/version.ts";
import { isCurrent } from "../engine/engine.ts";
import { claimedKind, isEmpty, type Plaintext, type Recognised, recognise } from "../format/recognise.ts";
import type { Discovery } from "../inventory/finding/discover.ts";
import { type BatchOptions, inParallel } from "../inventory/parallel.ts";
import { decrypt, storedBytes } from "../inventory/read.ts";
import { type Failure, originalOf, type StateRef } from "../inventory/reference.ts";
import { BackupFolder } from "../transaction/backup-folder.ts";
import { sealLoose } from "../transaction/key-maker.ts";
import { type Coverage, countBy, coverageReport, errorReport, type FileReport, reportOn } from "./report.ts";

const OUTCOMES = ["copied", "unverified", "empty", "failed"] as const;
const INDEX = { name: "index.json", format: "tofucrypt-backup", version: 1 };

export interface BackupOptions extends BatchOptions {
  /** An absolute path. Each run makes a new folder in it. */
  readonly parent: string;
  /** age public keys. With any, the copies are for those keys alone. */
  readonly recipients?: readonly string[] | undefined;
}

export interface BackupResult extends FileReport {
  readonly type: "file";
  /** "unverified" is an envelope that was copied as it is, although no key here opened it. */
  readonly outcome: (typeof OUTCOMES)[number];
  /** The copy's path in the backup's folder. */
  readonly file: string | null;
  readonly serial: number | null;
  readonly lineage: string | null;
  readonly notes: readonly string[];
}

export interface BackupSummary extends Coverage {
  readonly type: "summary";
  /** The absolute path of the folder that this run made. */
  readonly folder: string;
  readonly files: number;
  readonly counts: Readonly<Record<BackupResult["outcome"], number>>;
  readonly warnings: readonly string[];
}

/** Copies each current state, encrypted, and then writes the index. It takes no lock, and changes no state. */
export async function* backup(
  discovery: Discovery,
  options: BackupOptions,
): AsyncGenerator<BackupResult | BackupSummary> {
  const time = new Date().toJSON();
  const folder = new BackupFolder(options.parent);
  const states = discovery.refs.filter((ref) => originalOf(ref) === undefined);
  const names = namesFor(states);
  const results: BackupResult[] = discovery.failures.map((failed) => failure(failed, failed.error));
  const path = await folder.path();
  yield* results;
  const work = (ref: StateRef): Promise<BackupResult | undefined> =>
    copyState(ref, (bytes) => folder.keep(names.get(ref) as string, bytes), options).catch((error) =>
      failure(ref, error),
    );
  for await (const result of inParallel(states, options, work)) {
    if (!result) continue;
    results.push(result);
    yield result;
  }
  // A folder with no index is an unfinished backup.
  options.signal?.throwIfAborted();
  const counts = countBy(OUTCOMES);
  for (const { outcome } of results) counts[outcome]++;
  const coverage = coverageReport(discovery);
  const index = {
    ...{ format: INDEX.format, version: INDEX.version, time, tofucrypt: VERSION, recipients: options.recipients ?? [] },
    states: results
      .sort((a, b) => (a.location < b.location ? -1 : 1))
      .map(({ deployment, workspace, location, serial, lineage, file, outcome }) => ({
        deployment,
        workspace,
        location,
        serial,
        lineage,
        file,
        outcome,
      })),
    notCovered: coverage.notCovered,
  };
  await folder.keep(INDEX.name, Buffer.from(`${JSON.stringify(index, null, 2)}\n`));
  yield { type: "summary", folder: path, files: results.length, counts, ...coverage };
}

/** Undefined for a plan. */
async function copyState(
  ref: StateRef,
  keep: (bytes: Uint8Array) => Promise<string>,
  options: BackupOptions,
): Promise<BackupResult | undefined> {
  const stored = await storedBytes(ref, options);
  if (isEmpty(stored)) return resultOf(ref, "empty");
  const file = recognise(stored);
  if (claimedKind(file) === "plan") return undefined;
  const { envelope, plaintext, note } = await envelopeOf(ref, file, stored, options);
  const { serial, lineage } = plaintext ?? file;
  return {
    ...resultOf(ref, plaintext ? "copied" : "unverified"),
    kind: "state",
    file: await keep(envelope),
    serial: serial === undefined ? null : Number(serial),
    lineage: lineage ?? null,
    notes: note ? [note] : [],
  };
}

/** `plaintext` is what the envelope has been shown to hold. */
async function envelopeOf(
  { claim }: StateRef,
  file: Recognised,
  stored: Uint8Array,
  { recipients = [], signal }: BackupOptions,
): Promise<{ envelope: Uint8Array; plaintext?: Plaintext; note?: string | undefined }> {
  const call = { signal };
  const opened =
    file.kind === "envelope"
      ? await decrypt(claim, file, call).catch((error: unknown) => {
          if (recipients.length > 0 || !(error instanceof TofucryptError)) throw error;
          return error;
        })
      : undefined;
  if (opened instanceof TofucryptError)
    return {
      envelope: stored,
      note: `it was copied as it is, but not opened: ${[opened.message, ...opened.details.slice(0, 1)].join(": ")}`,
    };
  const plaintext = opened?.plaintext ?? (file as Plaintext);
  const note = opened ? undefined : "the state itself is plaintext";
  if (recipients.length > 0) {
    const { openByRecovery, sealForRecovery } = await import("../groups/recovery.ts");
    const { recipientsOf } = await import("../groups/age.ts");
    const context = claim.deployment.runtime.context(claim.deployment.folder.path);
    const envelope = await sealForRecovery(plaintext, recipients, context, call);
    const copy = recognise(envelope);
    const hasKey = (await recipientsOf(context.recoveryKey)).some((recipient) => recipients.includes(recipient));
    const reopened = hasKey && copy.kind === "envelope" ? await openByRecovery(copy, context, call) : { plaintext };
    if (sameBytes(reopened.plaintext.bytes, plaintext.bytes)) return { envelope, plaintext, note };
    throw new TofucryptError("wrong-key", "its copy does not open with the recovery key", {
      hint: "check --recipient",
    });
  }
  // A copy under a fallback would be lost when that key is retired. A key group's file keeps its members.
  if (opened && (isCurrent(opened) || opened.group || !opened.engine)) return { envelope: stored, plaintext };
  try {
    const workspace = opened?.workspace ?? claim.workspace;
    return { envelope: await sealLoose({ ...claim, workspace }, plaintext, call), plaintext, note };
  } catch (error) {
    if (opened && error instanceof TofucryptError)
      return { envelope: stored, plaintext, note: `its copy is under an old key: ${error.message}` };
    if (!hasCode(error, "config", "missing-variable", "refused")) throw error;
    throw refusal(
      `there is no key to encrypt its backup with, and a backup is never plaintext: ${error.message}`,
      "give an age public key with --recipient, or set the configuration's key",
    );
  }
}

/** A state in use is named after its deployment and workspace, and any other after its location. */
function namesFor(states: readonly StateRef[]): Map<StateRef, string> {
  const taken = new Set([INDEX.name]);
  const nameOf = ({ claim: { deployment, workspace, live }, label }: StateRef): string => {
    const stem = live && workspace ? `${deployment.name}/${workspace}` : `other/${label.replace(/\.tfstate$/, "")}`;
    const path = stem
      .split(/:?[/\\]+/)
      .filter((part) => !/^\.*$/.test(part))
      .join("/");
    // Some file systems ignore the case of letters.
    for (let copy = 1; ; copy++) {
      const name = `${path}${copy > 1 ? `-${copy}` : ""}.tfstate`;
      if (taken.size < taken.add(name.toLowerCase()).size) return name;
    }
  };
  return new Map(states.map((ref) => [ref, nameOf(ref)]));
}

function resultOf(ref: StateRef | Failure, outcome: BackupResult["outcome"]): BackupResult {
  return { type: "file", ...reportOn(ref), outcome, file: null, serial: null, lineage: null, notes: [] };
}

function failure(ref: StateRef | Failure, error: unknown): BackupResult {
  return { ...resultOf(ref, "failed"), error: errorReport(error, ref.label) };
}
