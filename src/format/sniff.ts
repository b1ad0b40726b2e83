import { decodeText, fromUtf8 } from "../core/bytes.ts";
import { isZip } from "./plan-archive.ts";

/** How much of a file `sniff` wants. */
export const SNIFF_BYTES = 1024;

const TELLING = /"(terraform_version|lineage|encrypted_data|encryption_version)"\s*:/;
/** In an envelope with much metadata, or a state with sorted keys, these come before anything telling. */
const OPENING = /^\{\s*"(meta"\s*:\s*\{\s*"[^"]*"\s*:\s*"ey|check_results"\s*:)/;

/**
 * From its first bytes, whether a file is worth reading whole. "likely" means that it is a state, a plan or an
 * envelope even if the rest turns out to be damaged.
 */
export function sniff(head: Uint8Array): "likely" | "possible" | undefined {
  if (isZip(head)) {
    const firstEntry = fromUtf8(head.subarray(30, 30 + (head[26] ?? 0)));
    if (firstEntry === "tfplan") return "likely";
    return /^(tfstate|tfstate-prev|\.terraform\.lock\.hcl|tfconfig\/.*)$/.test(firstEntry) ? "possible" : undefined;
  }
  const text = decodeText(head).trimStart();
  if (!text.startsWith("{") || !(TELLING.test(text) || OPENING.test(text))) return undefined;
  const beginsState = /^\{\s*"version"\s*:\s*\d+\s*,\s*"(terraform_version"|serial"\s*:\s*\d+\s*,\s*"lineage")/.test(
    text,
  );
  const beginsEnvelope = /^\{\s*"(serial|meta)"/.test(text) && /"encrypted_data"/.test(text);
  return beginsState || beginsEnvelope ? "likely" : "possible";
}
