import { base64Length, decodeBase64, decodeBase64InPieces, encodeBase64, encodeBase64Into } from "../core/base64.ts";
import { fromUtf8, hasByte, toUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import type { Pieces } from "../core/in-pieces.ts";
import { encodeJson } from "../core/json.ts";
import { checkSize, MAX_FIELD_BYTES } from "../core/limits.ts";
import type { Metadata } from "../core/settings.ts";
import { kindOf, scanJson } from "./json-scanner.ts";
import { damaged, type Identity, identityOf, type Members, stringMember } from "./members.ts";

export const ENCRYPTION_VERSION = "v0";
const TAIL = toUtf8(`","encryption_version":"${ENCRYPTION_VERSION}"}`);

/** OpenTofu's encrypted file. Only the ciphertext is authenticated: serial, lineage and metadata are claims. */
export interface Envelope extends Identity {
  readonly kind: "envelope";
  readonly meta: Metadata;
  /** A copy of the caller's own on every call, since a method may decrypt in place. */
  ciphertext(): Promise<Uint8Array>;
}

/** Gives memory that a ciphertext may be decoded into. It is not called for plaintext. */
export type Spare = () => Uint8Array | undefined;

/** Undefined when the object does not claim to be an envelope. Only the first ciphertext may lie in `spare`. */
export function readEnvelope(members: Members, spare?: Spare): Envelope | undefined {
  const fields = readFields(members);
  if (!fields) return undefined;
  const { data, ...claims } = fields;
  const decode = (into?: Uint8Array): Uint8Array => base64Value(data, "encrypted_data", into);
  let unused: Uint8Array | undefined = decode(spare?.());
  if (unused.length === 0) throw damaged("its encrypted_data is empty");
  return {
    kind: "envelope",
    ...claims,
    async ciphertext() {
      const bytes = unused ?? decode();
      unused = undefined;
      return bytes;
    },
  };
}

/** The same with no copy of the ciphertext, for an envelope that we wrote: it takes no escapes in the base64. */
export function readEnvelopeInPieces(members: Members): { meta: Metadata; ciphertext: Pieces } | undefined {
  const fields = readFields(members);
  if (!fields) return undefined;
  const invalid = (): Error => notBase64("encrypted_data");
  if (kindOf(fields.data) !== "string") throw invalid();
  return { meta: fields.meta, ciphertext: decodeBase64InPieces(fields.data.subarray(1, -1), invalid) };
}

function readFields(members: Members): (Identity & { meta: Metadata; data: Uint8Array }) | undefined {
  const version = stringMember(members, "encryption_version");
  if (!version) return undefined;
  if (version !== ENCRYPTION_VERSION) {
    const shown = /^\w{1,8}$/.test(version) ? ` "${version}"` : "";
    throw new TofucryptError("malformed", `unknown encryption_version${shown}: only "v0" is known`, {
      hint: "the file was altered, or a newer OpenTofu wrote it and tofucrypt needs an upgrade",
    });
  }
  const data = members.get("encrypted_data");
  if (!data) throw damaged("its envelope has no encrypted_data");
  return { ...identityOf(members), meta: readMeta(members.get("meta")), data };
}

/**
 * The bytes that OpenTofu would write. A state's envelope repeats its identity; a plan's has none.
 * If `file` is given, it has `envelopeLength` bytes and is filled. The ciphertext may be its last bytes.
 */
export function writeEnvelope(
  identity: Identity | undefined,
  meta: Metadata,
  ciphertext: Uint8Array,
  file: Uint8Array = new Uint8Array(envelopeLength(identity, meta, ciphertext.length)),
): Uint8Array {
  const head = headOf(identity, meta);
  file.set(head);
  encodeBase64Into(ciphertext, file.subarray(head.length, -TAIL.length));
  file.set(TAIL, file.length - TAIL.length);
  return file;
}

export function envelopeLength(identity: Identity | undefined, meta: Metadata, ciphertextLength: number): number {
  return headOf(identity, meta).length + base64Length(ciphertextLength) + TAIL.length;
}

function headOf(identity: Identity | undefined, meta: Metadata): Uint8Array {
  const json = (text: string): string => fromUtf8(encodeJson(text));
  const entries = [...meta]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, value]) => `${json(name)}:"${encodeBase64(value)}"`);
  const outer = identity ? `"serial":${identity.serial ?? null},"lineage":${json(identity.lineage ?? "")},` : "";
  return toUtf8(`{${outer}"meta":{${entries.join(",")}},"encrypted_data":"`);
}

function readMeta(text: Uint8Array | undefined): Metadata {
  const meta = new Map<string, Uint8Array>();
  if (!text) return meta;
  if (kindOf(text) !== "object") throw damaged("its meta is not an object");
  checkSize("its meta", text.length, MAX_FIELD_BYTES);
  scanJson(text, (name, value) => {
    if (kindOf(value) !== "null") meta.set(name, base64Value(value, "key provider metadata"));
  });
  return meta;
}

function base64Value(literal: Uint8Array, what: string, spare?: Uint8Array): Uint8Array {
  const text = kindOf(literal) === "string" ? literal.subarray(1, -1) : undefined;
  const bytes = text && decodeBase64(hasByte(text, 0x5c) ? unescaped(text) : text, spare);
  if (!bytes) throw notBase64(what);
  return bytes;
}

function notBase64(what: string): TofucryptError {
  return damaged(`its ${what} is not valid base64`);
}

/** Undoes the escapes that other JSON writers put in base64. Any other becomes a byte that base64 refuses. */
function unescaped(text: Uint8Array): Uint8Array {
  const simple: Record<number, number> = { 47: 0x2f, 110: 0x0a, 114: 0x0d };
  const result = new Uint8Array(text.length);
  let length = 0;
  for (let at = 0; at < text.length; at++) {
    let byte = text[at] as number;
    if (byte === 0x5c && text[++at] === 0x75) {
      byte = Math.min(Number.parseInt(fromUtf8(text.subarray(at + 1, at + 5)), 16), 0xff);
      at += 4;
    } else if (byte === 0x5c) {
      byte = simple[text[at] as number] ?? 0xff;
    }
    result[length++] = byte;
  }
  return result.subarray(0, length);
}
