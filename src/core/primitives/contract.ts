export const TAG_BYTES = 16;

export interface Pbkdf2Parameters {
  readonly salt: Uint8Array;
  readonly iterations: number;
  readonly hash: "sha256" | "sha512";
  readonly keyLength: number;
}

export interface GcmParameters {
  readonly key: Uint8Array;
  readonly nonce: Uint8Array;
  readonly aad: Uint8Array;
}

/** All the cryptography that tofucrypt does. Both implementations hand it to a library. */
export interface Primitives {
  randomBytes(length: number): Uint8Array;
  pbkdf2(password: Uint8Array, parameters: Pbkdf2Parameters): Promise<Uint8Array>;
  /**
   * Fills `sealed`, which is `TAG_BYTES` longer than the plaintext, with the ciphertext and then the tag.
   * The two may begin at the same byte.
   */
  sealGcm(parameters: GcmParameters, plaintext: Uint8Array, sealed: Uint8Array): Promise<void>;
  /** The plaintext, or undefined when the tag is wrong. It may overwrite `sealed`. */
  openGcm(parameters: GcmParameters, sealed: Uint8Array): Promise<Uint8Array | undefined>;
  /** Only where the library can decrypt piece by piece. */
  readonly digests?: Digests;
}

/** To compare an encrypted file with its plaintext, and hold only one of them at a time. */
export interface Digests {
  sha256(bytes: Uint8Array): Uint8Array;
  /** The SHA-256 of the plaintext, or undefined when the tag is wrong. None of the plaintext comes out. */
  sha256OfGcm(parameters: GcmParameters, ciphertext: Iterable<Uint8Array>, tag: Uint8Array): Uint8Array | undefined;
}
