import { decodeJson, isRecord } from "./json.ts";

/** The lineage of what `output --format state` prints. It keeps `push` from taking that for a version of the real state. */
export const PUBLISHED_LINEAGE = "tofucrypt-outputs";

/** Whether it holds only outputs that the user chose to publish, none of them sensitive. Its readers have no key. */
export function isPublished(file: { kind: string; lineage?: string | undefined; bytes?: Uint8Array }): boolean {
  const state =
    file.kind === "state" && file.lineage === PUBLISHED_LINEAGE && file.bytes ? decodeJson(file.bytes) : undefined;
  if (!isRecord(state) || !isRecord(state.outputs)) return false;
  const isOpen = (output: unknown): boolean => isRecord(output) && !output.sensitive;
  return Array.isArray(state.resources) && state.resources.length === 0 && Object.values(state.outputs).every(isOpen);
}
