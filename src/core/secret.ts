/** Which key of a service unwrapped a data key. It holds names only. */
export interface KeyOrigin {
  /** The ARN, resource name, path or URI. */
  readonly id: string;
  readonly version?: string | undefined;
  /** It is not the key that the provider's block names. */
  readonly isForeign?: boolean | undefined;
  /** Whether the version is below the context's `minKeyVersion`. Undefined where the two cannot be compared. */
  readonly isOutdated?: boolean | undefined;
  readonly group?: GroupFacts | undefined;
}

/** What opening a file showed of its key group. */
export interface GroupFacts {
  /** The members that were seen to open it, and its recovery members. */
  readonly keys: readonly MemberKey[];
  /** How its members differ from the group's, as sentences. */
  readonly differences: readonly string[];
  /** The members that it shares with the group, and that were not asked or could not answer. */
  readonly unchecked: readonly string[];
  /** The members whose entries opened neither with their passphrases nor with an old one. */
  readonly wrongPassphrases: readonly { readonly name: string; readonly passphrase: Secret }[];
  /** Only a recovery key opened it, which does not show who wrote it. */
  readonly isByRecovery: boolean;
}

export interface MemberKey extends Pick<KeyOrigin, "id" | "isForeign" | "isOutdated"> {
  readonly name: string;
  readonly type: string;
  readonly version: string | null;
  readonly weakness?: string | undefined;
}

/** Key material. The bytes sit in a private field, so logging or serialising a Secret shows nothing of them. */
export class Secret {
  readonly #bytes: Uint8Array;
  readonly #origin: KeyOrigin | undefined;

  constructor(bytes: Uint8Array, origin?: KeyOrigin) {
    // A copy, since a small Buffer is a view of a shared pool, and would keep the whole pool in memory.
    this.#bytes = new Uint8Array(bytes);
    this.#origin = origin;
  }

  get origin(): KeyOrigin | undefined {
    return this.#origin;
  }

  get length(): number {
    return this.#bytes.length;
  }

  reveal(): Uint8Array {
    return this.#bytes;
  }

  toString(): string {
    return "[secret]";
  }

  toJSON(): string {
    return "[secret]";
  }
}
