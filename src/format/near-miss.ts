import { fromUtf8, startsWith } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import type { Members } from "./members.ts";

// Names what a file is when it is not what the user thinks. Nothing here quotes the file.

const SAMPLE_BYTES = 64 * 1024;
const STATE_FIELD = /"(terraform_version|encryption_version|encrypted_data|lineage)"\s*:/;
const EXPECTED = "expected a state, a saved plan, or either of them encrypted by OpenTofu";

const malformed = (message: string, hint: string): TofucryptError => new TofucryptError("malformed", message, { hint });

/** For bytes that stop being JSON at `offset`. */
export function explainNotJson(bytes: Uint8Array, offset: number): TofucryptError {
  const head = fromUtf8(bytes.subarray(0, SAMPLE_BYTES));
  const there = fromUtf8(bytes.subarray(offset, offset + 16));
  const isObject = /^\s*\{/.test(head);
  if (startsWith(bytes, [0x1f, 0x8b])) return malformed("it is compressed with gzip", "unpack it first, with gunzip");
  if (head.startsWith("version https://git-lfs.")) {
    return malformed("it is a Git LFS pointer, not the file itself", "fetch the file with `git lfs pull`");
  }
  if (/^(age-encryption\.org\/|-----BEGIN AGE )/.test(head)) {
    return malformed("it is encrypted with age, not by OpenTofu", "decrypt it with `age --decrypt` first");
  }
  if (head.includes("ENC[AES256_GCM,")) return sopsFile();
  if (/^<{7} /m.test(head) || there.startsWith("<<<<<<<")) {
    return malformed(
      "it holds merge conflict markers",
      "take one side whole, with `git checkout --ours` or `--theirs`",
    );
  }
  if (/^\s*<(!doctype|html|\?xml)/i.test(head)) {
    return malformed("it is an HTML or XML page", "the download probably failed; check the address and credentials");
  }
  if (isObject && offset >= bytes.length) {
    return malformed(
      `truncated file: its JSON stops short after ${bytes.length} bytes`,
      "a copy or a write was cut off; fetch it again, or restore it from a backup",
    );
  }
  if (!isObject && STATE_FIELD.test(head)) {
    return malformed(
      "it has other text before the JSON, such as a log line or a warning",
      "remove the lines above the opening brace; CI wrappers around tofu add them to standard output",
    );
  }
  if (!isObject) return malformed("it is neither JSON nor a zip archive", EXPECTED);
  return malformed(
    `damaged file: its JSON is invalid at byte ${offset}`,
    "look there for a hand edit, or for text after the JSON such as a log line; else restore the file from a backup",
  );
}

/** For JSON that is neither a state nor an envelope. */
export function explainOtherJson(members: Members): TofucryptError {
  if (members.has("sops")) return sopsFile();
  if (members.has("format_version")) {
    return malformed(
      "it is the output of `show -json`, not a state or a plan",
      "use the file itself, from `tofu state pull` or `tofu plan -out`",
    );
  }
  if (members.has("backend")) {
    return malformed(
      "it holds backend settings (.terraform/terraform.tfstate), not a state",
      "OpenTofu needs this file in plaintext; the state itself is in the backend",
    );
  }
  if (members.has("encrypted_data")) {
    return malformed("damaged file: its envelope has no encryption_version", "restore it from a backup");
  }
  return malformed("it is JSON, but not a state: it lacks a state's version, or its other fields", EXPECTED);
}

function sopsFile(): TofucryptError {
  return malformed("it is encrypted with sops, not by OpenTofu", "decrypt it with `sops decrypt` first");
}
