import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { hasCode, TofucryptError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { isPublished } from "../../core/published.ts";
import { ioError } from "../../core/system-error.ts";
import { type Copy, isArtifact } from "../../format/copies.ts";
import { glance } from "../../format/glance.ts";
import { recognise } from "../../format/recognise.ts";
import { SNIFF_BYTES, sniff } from "../../format/sniff.ts";
import { storedBytes } from "../read.ts";
import type { Claim, NotCovered, StateRef } from "../reference.ts";
import type { Unpacked } from "./unpack.ts";

/** A file that is no state or plan itself, and may hold some. It is a file on this machine, or else a reference. */
export type Container = { readonly label: string } & (
  | { readonly path: string; readonly size: number; readonly claim?: Claim }
  | Pick<StateRef, "read" | "claim">
);

/** Whether a file is a state, may contain one, or neither. "state" stands for plans and envelopes too, even damaged ones. */
export async function roleOf(
  head: Uint8Array,
  readAll: () => Promise<Uint8Array>,
): Promise<"state" | "container" | undefined> {
  const wrapping = glance(head);
  if (!wrapping) return undefined;
  const odds = sniff(head.subarray(0, SNIFF_BYTES));
  if (wrapping !== "text" && !odds) return "container";
  try {
    const file = recognise(await readAll());
    if (isPublished(file)) return undefined;
    return isArtifact(file) ? "container" : "state";
  } catch (error) {
    if (!hasCode(error, "malformed", "limit")) throw error;
    return odds === "likely" ? "state" : "container";
  }
}

export async function* contentsOf(container: Container, call: Call): AsyncGenerator<Unpacked> {
  const { unpack } = await import("./unpack.ts");
  if (!("path" in container)) {
    const bytes = await storedBytes(container, call);
    return yield* unpack({ stream: Readable.from([bytes]), size: bytes.length }, call);
  }
  const stream = createReadStream(container.path);
  try {
    yield* unpack({ ...container, stream }, call);
  } finally {
    stream.destroy();
  }
}

/**
 * The copies in these files that a rewrite leaves exposed, found without a key: the plaintext ones, and once a key
 * `hasChanged` the encrypted ones too. An interrupt ends the search quietly.
 */
export async function unreachableCopies(
  containers: readonly Container[],
  hasChanged: boolean,
  call: Call,
): Promise<NotCovered[]> {
  const gaps: NotCovered[] = [];
  for (const container of containers) {
    try {
      for await (const found of contentsOf(container, call)) {
        const reason = "gap" in found ? found.gap : whyExposed(found.copy, hasChanged);
        if (reason) gaps.push({ location: [container.label, ...found.names].join("!"), reason });
      }
    } catch (error) {
      if (call.signal?.aborted) break;
      const cause = ioError("read it", error);
      const why = cause instanceof TofucryptError ? `: ${cause.message}` : "";
      gaps.push({ location: container.label, reason: `was not examined${why}` });
    }
  }
  return gaps;
}

function whyExposed({ form, kind, file }: Copy, hasChanged: boolean): string | undefined {
  if (form === "dump") return "is the output of `show -json`: it may hold secrets, and cannot be encrypted";
  if (file?.kind === "envelope" && !hasChanged) return undefined;
  const what = file?.kind === "envelope" ? `a ${kind} that may be under an old key` : `a plaintext ${kind}`;
  return `is ${what}, and cannot be rewritten where it is; extract it and run migrate on it, or delete it`;
}
