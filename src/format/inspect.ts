import { fromUtf8 } from "../core/bytes.ts";
import { decodeJson, readFields } from "../core/json.ts";
import type { Metadata } from "../core/settings.ts";
import { ENCRYPTION_VERSION } from "./envelope.ts";
import { claimedGroup, type MemberName } from "./key-group.ts";
import { claimedKind, recognise } from "./recognise.ts";

/** What a file says of itself. None of it is authenticated: whoever can write the file can choose it. */
export interface Inspection {
  /** An envelope counts as a state when it has a serial or a lineage. */
  readonly kind: "state" | "plan";
  readonly encrypted: boolean;
  readonly encryptionVersion: string | null;
  readonly serial: number | null;
  readonly lineage: string | null;
  readonly keyProviders: readonly StoredProvider[];
}

export interface StoredProvider {
  /** The provider's address, or its `encrypted_metadata_alias`. */
  readonly name: string;
  /** From the address, or for an alias from the shape of the metadata. Null when neither tells. */
  readonly type: string | null;
  readonly parameters: Readonly<Record<string, string | number>>;
  /** Only for a key group. */
  readonly members?: readonly MemberName[];
}

/** Describes a state, a plan or an envelope without a key. */
export function inspect(bytes: Uint8Array): Inspection {
  const file = recognise(bytes);
  const identity = { serial: file.serial === undefined ? null : Number(file.serial), lineage: file.lineage ?? null };
  if (file.kind !== "envelope") {
    return { kind: file.kind, encrypted: false, encryptionVersion: null, ...identity, keyProviders: [] };
  }
  return {
    kind: claimedKind(file),
    encrypted: true,
    encryptionVersion: ENCRYPTION_VERSION,
    ...identity,
    keyProviders: storedProviders(file.meta),
  };
}

export function storedProviders(meta: Metadata): StoredProvider[] {
  return Array.from(meta, ([name, stored]) => {
    const { type, parameters } = describe(stored);
    const present = Object.entries(parameters).filter(([, value]) => value !== undefined);
    const members = claimedGroup(stored)?.members;
    return {
      name,
      type: /^key_provider\.([\w-]+)\.[\w-]+$/.exec(name)?.[1] ?? type,
      parameters: Object.fromEntries(present) as StoredProvider["parameters"],
      ...(members && { members }),
    };
  });
}

const SHAPE = {
  salt: "bytes",
  iterations: "integer",
  hash_function: "string",
  key_length: "integer",
  ciphertext_blob: "bytes",
  ciphertext: "bytes",
  key_version: "string",
  algo: "string",
} as const;

/** An external provider's data is left out: only its program knows whether that is fit to print. */
function describe(stored: Uint8Array): { type: string | null; parameters: Record<string, unknown> } {
  const json = decodeJson(stored);
  const fields = readFields(json, SHAPE) ?? {};
  const { salt, iterations, hash_function, key_length, ciphertext, key_version, algo } = fields;
  if (salt) return { type: "pbkdf2", parameters: { hash_function, iterations, key_length, salt_length: salt.length } };
  if (fields.ciphertext_blob) return { type: "aws_kms", parameters: {} };
  if (algo) return { type: "azure_vault", parameters: { key_version, algorithm: algo } };
  if (ciphertext) {
    const version = /^vault:v(\d+):/.exec(fromUtf8(ciphertext))?.[1];
    return { type: version ? "openbao" : "gcp_kms", parameters: { key_version: version } };
  }
  return { type: Object.hasOwn(Object(json), "external_data") ? "external" : null, parameters: {} };
}
