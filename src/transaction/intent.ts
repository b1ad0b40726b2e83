import type { TargetCall } from "../engine/engine.ts";
import type { Plaintext, Recognised } from "../format/recognise.ts";
import type { Ownership } from "../inventory/owning/ownership.ts";
import type { Guards } from "./admit.ts";
import type { KeepCopy } from "./backup-folder.ts";

/** What a write is meant to do. The rules that apply to it follow from this, and from what is stored. */
export type Intent =
  /** The stored content, under a fresh key of the primary method. The commit may use up the opened plaintext. */
  | { readonly kind: "seal" }
  /** The stored content, as plaintext. */
  | { readonly kind: "decrypt" }
  /** A later state, behind the serial and lineage guards. `source` is the file that it came in. */
  | { readonly kind: "supersede"; readonly guards: Guards; readonly source?: Recognised | undefined }
  /** Any state, as `-o` writes it. */
  | { readonly kind: "overwrite"; readonly encrypted: boolean }
  /** An archive copy, in place of this earlier version. The state itself stays as it is. */
  | { readonly kind: "archive"; readonly version: string; readonly content: Plaintext["kind"] };

export interface WriteCall extends TargetCall {
  /** Run every rule and make every key, but drop the writes. */
  readonly dryRun?: boolean | undefined;
  readonly lockTimeoutMs?: number | undefined;
  /** Sees each write that a dry run drops. */
  readonly onDropped?: ((bytes: Uint8Array) => unknown) | undefined;
  /** The user says that one key is meant for all the states. */
  readonly sameKey?: boolean | undefined;
  /** The run writes to more than one deployment. */
  readonly several?: boolean | undefined;
  /** The command up to its location, such as `migrate --from-plaintext`, and any `--` with what follows. Hints repeat it. */
  readonly command?: readonly string[] | undefined;
  readonly ownership?: (() => Promise<Ownership>) | undefined;
  /** First gets an encrypted copy of each file that is rewritten. */
  readonly keepCopy?: KeepCopy | undefined;
}
