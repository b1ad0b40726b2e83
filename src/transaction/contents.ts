import type { Identity } from "../format/members.ts";
import type { Plaintext, Recognised } from "../format/recognise.ts";
import type { Decrypted } from "../inventory/read.ts";

/** What a slot holds. If it does not open, its serial and lineage are only what it claims. */
export interface Contents extends Identity {
  readonly stored: Uint8Array;
  /** Undefined when it is damaged. */
  readonly file: Recognised | undefined;
  /** Undefined when it is damaged or under another key. */
  readonly plaintext: Plaintext | undefined;
  /** Set for an envelope that opened. */
  readonly decrypted: Decrypted | undefined;
  /** Why there is no plaintext. */
  readonly error?: unknown;
  /** The user brought the recovery key, and so says that the key of this envelope is gone. */
  readonly isLost?: boolean;
}

export type Opened = Contents & { readonly plaintext: Plaintext };

/** Whether the key that a write would use is the one that it has already. */
export function hasPrimaryKey(contents: Contents | undefined): boolean {
  return contents?.decrypted?.usedFallback === false;
}
