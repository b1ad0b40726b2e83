import type { Method } from "./plugins.ts";
import type { Secret } from "./secret.ts";

// How a large file is sealed, and opened again, in no more memory than its envelope takes.

/** From this size on, a copy of a file is worth sparing. */
export const LARGE_BYTES: number = 2 ** 20;

/** Bytes that are never whole in memory. */
export interface Pieces {
  readonly length: number;
  /** A copy of a short range. */
  slice(start: number, end: number): Uint8Array;
  /** A range in order. Each piece is overwritten by the next. */
  range(start: number, end: number): Iterable<Uint8Array>;
}

/** What a built-in method may offer beside `encrypt` and `decrypt`, for the same ciphertext. */
export interface InPieces {
  /** By how many bytes a ciphertext is longer than its plaintext. */
  readonly overhead: number;
  /** Fills `ciphertext`, which may overlap `plaintext`. */
  encryptInto(ciphertext: Uint8Array, plaintext: Uint8Array, key: Secret | undefined): Promise<void>;
  digest(plaintext: Uint8Array): Uint8Array;
  /** The `digest` of what `decrypt` would give. Throws "wrong-key" unless the ciphertext is authentic. */
  digestDecrypted(ciphertext: Pieces, key: Secret | undefined): Uint8Array;
}

export type BuiltinMethod = Method & { readonly inPieces?: InPieces | undefined };
