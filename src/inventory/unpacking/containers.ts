import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { hasCode } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { isArtifact } from "../../format/copies.ts";
import { glance } from "../../format/glance.ts";
import { recognise } from "../../format/recognise.ts";
import { SNIFF_BYTES, sniff } from "../../format/sniff.ts";
import { storedBytes } from "../read.ts";
import type { Claim, StateRef } from "../reference.ts";
import type { Unpacked } from "./unpack.ts";

/** A file that is no state or plan itself, and may hold some. It is a file on this machine, or else a reference. */
export type Container = { readonly label: string } & (
  | { readonly path: string; readonly size: number; readonly claim?: Claim }
  | Pick<StateRef, "read" | "claim">
);

/** What a file that begins with `head` is to a search. "state" stands for plans and envelopes too, even damaged ones. */
export async function roleOf(
  head: Uint8Array,
  readAll: () => Promise<Uint8Array>,
): Promise<"state" | "container" | undefined> {
  const wrapping = glance(head);
  if (!wrapping) return undefined;
  const odds = sniff(head.subarray(0, SNIFF_BYTES));
  if (wrapping !== "text" && !odds) return "container";
  try {
    return isArtifact(recognise(await readAll())) ? "container" : "state";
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
