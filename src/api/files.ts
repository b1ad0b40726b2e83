import { resolve } from "node:path";
import { about, type TofucryptError, usageError } from "../core/errors.ts";
import { givenPath } from "../core/given-path.ts";
import { factsOf } from "../core/paths.ts";
import { ioError } from "../core/system-error.ts";
import { ownPassphraseWarning } from "../engine/plan-secrets.ts";
import { originConcerns } from "../inventory/origin.ts";
import { readDecrypted, readRaw, storedBytes } from "../inventory/read.ts";
import { pathOf } from "../inventory/reference.ts";
import { encryption } from "../operations/encrypt.ts";
import type { Output, Written } from "../operations/output-file.ts";
import { judgeReading } from "../operations/report.ts";
import type { Run } from "../operations/run.ts";
import type { PushOptions, ReadOptions } from "./options.ts";
import { jobCall, protect, sourceRef, withRun } from "./run.ts";

export { isZip } from "../format/plan-archive.ts";

// The jobs that give out one file. Each writes it to `output`, or without that returns its bytes.

/** It brings in the whole preflight, which a state that goes to standard output should not wait for. */
const writing = () => import("../operations/output-file.ts");

export interface Delivered extends Written {
  readonly bytes?: Uint8Array;
}

export interface DecryptedFile extends Delivered {
  readonly location: string;
  /** Undefined for plaintext under no block at all, and for `raw`. */
  readonly method?: string | undefined;
  /** Set for a plan that holds the passphrase which protects it. */
  readonly planNotes: readonly string[];
}

/** With `raw`, the authentic bytes are given whatever they are. */
export function decryptFile(
  { location, output, raw }: { location: string; output: string | undefined; raw: boolean | undefined },
  options: PushOptions,
): Promise<DecryptedFile> {
  return withRun(options, "working", async (run) => {
    const ref = await sourceRef(run, location, options);
    const [from, to] = [pathOf(ref), output && resolve(run.site.folder, output)].map((path) => path && factsOf(path));
    if (from && to && from.kind === "file" && from.identity === to.identity) throw sameAsInput(output as string);
    const call = { target: options.target, signal: options.signal };
    if (raw)
      return {
        location: ref.label,
        planNotes: [],
        ...(await deliver(run, (await writing()).rawOutput(await readRaw(ref, call)), output, options)),
      };
    const opened = await readDecrypted(ref, { ...call, copies: "states" });
    const { origin, ...content } = opened.plaintext;
    const notes = judgeReading(run, ref, originConcerns(origin), options);
    const delivered = await deliver(run, { kind: "plaintext", content }, output, options);
    const findings = [...notes, ...delivered.findings];
    return {
      location: ref.label,
      method: opened.method,
      planNotes: ownPassphraseWarning(opened),
      ...delivered,
      findings,
    };
  });
}

export function sameAsInput(output: string): TofucryptError {
  return usageError(`${output}: the output is the same file as an input`, "name another file, or use --in-place");
}

/** With the working folder's keys. `input` is the file that the bytes came from, whose path may show a workspace. */
export function encryptFile(
  {
    bytes,
    label,
    input,
    output,
  }: { bytes: Uint8Array; label: string; input: string | undefined; output: string | undefined },
  options: PushOptions,
): Promise<Delivered & { readonly savedAs: string | undefined }> {
  return withRun(options, "working", async (run) => {
    const path = (name: string | undefined): string | undefined => name && resolve(run.site.folder, name);
    const made = await encryption(run, bytes, { label, input: path(input), output: path(output) }).catch((error) =>
      Promise.reject(about(label, error)),
    );
    return { savedAs: made.savedAs, ...(await deliver(run, made, output, options)) };
  });
}

/** It never goes over a state, a plan or a key. */
export function saveReport(bytes: Uint8Array, output: string, options: ReadOptions): Promise<Delivered> {
  return withRun(options, "working", (run) => deliver(run, { kind: "report", bytes }, output, options));
}

/** What a location holds, as it is stored. It uses no key. */
export function readStored(location: string, options: ReadOptions): Promise<{ location: string; bytes: Uint8Array }> {
  return withRun(options, "listing", async (run) => {
    const ref = await sourceRef(run, location, options);
    const bytes = await storedBytes(ref, options).catch((error) => Promise.reject(about(ref.label, error)));
    return { location: ref.label, bytes };
  });
}

async function deliver(
  run: Run,
  content: Output,
  output: string | undefined,
  options: PushOptions,
): Promise<Delivered> {
  const call = jobCall(options);
  call.signal?.throwIfAborted();
  if (output === undefined && content.kind === "plaintext") return { bytes: content.content.bytes, findings: [] };
  const { bytesOf, writeOutputFile } = await writing();
  if (output === undefined) return bytesOf(run, content, call);
  const { path, label } = givenPath(run.site.folder, output, "-o");
  try {
    const kind = factsOf(path)?.kind;
    // Renaming would replace /dev/stdout or a named pipe instead of writing to it.
    if (!kind || (kind === "file" && !/^\/(dev\/(std|fd\/)|proc\/)/.test(path)))
      return await protect(options, () => writeOutputFile(run, path, content, call));
    const { bytes, findings } = await bytesOf(run, content, call);
    await (await import("../transaction/plain-files.ts")).writeThrough(path, bytes);
    return { findings };
  } catch (error) {
    throw about(label, ioError("write it", error));
  }
}
