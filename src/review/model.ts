import type { Address } from "./address.ts";
import type { Data, Step } from "./data.ts";
import type { Schema, SchemaSource } from "./schemas/schema.ts";
import type { Type } from "./types.ts";

// `review` shows what a plan changes and what a state holds, with no provider and no `tofu`. `read-plan.ts` and
// `read-state.ts` turn decrypted bytes into the types in this file, with the help of `schemas/`. `masking/` then wraps
// each value that may not be seen. Summaries, differences and the JSON of `tofu show -json` are made from the masked copy.

export type Path = readonly Step[];

/** One object of a resource: the current one, or one that a replacement left behind. */
export interface ResourceObject {
  readonly address: Address;
  readonly deposed: string | undefined;
  readonly provider: string;
  readonly schema: Schema | undefined;
  /** Why values that have no mark are masked too, if they are. */
  readonly maskedBecause?: string | undefined;
}

export interface Marked {
  readonly value: Data;
  /** The paths that the file marks as sensitive. */
  readonly marks: readonly Path[];
  /** Those that the schema does. */
  readonly schemaMarks: readonly Path[];
  /** What the provider identifies the object by. */
  readonly identity?: Data | undefined;
}

export interface StoredObject extends ResourceObject, Marked {
  readonly schemaVersion: number;
  readonly identityVersion: number;
  readonly tainted: boolean;
  readonly dependsOn: readonly Data[];
}

export interface Output {
  readonly name: string;
  readonly value: Data;
  readonly type: Type;
  readonly sensitive: boolean;
  readonly deprecated?: string | undefined;
}

export interface State {
  readonly release: string | undefined;
  readonly serial: number | undefined;
  readonly lineage: string | undefined;
  readonly objects: readonly StoredObject[];
  readonly outputs: readonly Output[];
  readonly checks: readonly Check[];
}

export type Operation = "no-op" | "create" | "read" | "update" | "delete" | "forget" | "open";

export interface ResourceChange extends ResourceObject {
  /** A replacement is two, in the order in which they will happen. */
  readonly operations: readonly Operation[];
  readonly before: Marked;
  readonly after: Marked;
  readonly previousAddress: string | undefined;
  readonly replacePaths: readonly Path[];
  /** As `action_reason` names it. */
  readonly reason: string | undefined;
  readonly importing: { readonly id: Data | undefined; readonly identity: Data | undefined } | undefined;
  readonly generatedConfig: Data | undefined;
}

/** `value` and `type` are the planned ones. */
export interface OutputChange extends Output {
  readonly operations: readonly Operation[];
  readonly before: Data;
}

export type CheckStatus = "unknown" | "pass" | "fail" | "error";

export interface Check {
  readonly kind: "resource" | "output_value" | "check" | "var";
  readonly address: Address;
  readonly status: CheckStatus;
  readonly instances: readonly {
    readonly address: Address;
    readonly status: CheckStatus;
    readonly messages: readonly Data[];
  }[];
}

export interface Plan {
  readonly release: string | undefined;
  readonly workspace: string | undefined;
  readonly timestamp: string | undefined;
  readonly mode: "normal" | "destroy" | "refresh-only";
  readonly errored: boolean;
  /** Terraform stores these two where they are true. */
  readonly applyable: boolean;
  readonly complete: boolean;
  /** It was made with `-target` or `-exclude`. */
  readonly targeted: boolean;
  readonly schemas: SchemaSource;
  readonly variables: ReadonlyMap<string, Data>;
  readonly changes: readonly ResourceChange[];
  /** OpenTofu 1.11 lists the ephemeral resources that it opened, without their values. */
  readonly opened: readonly ResourceChange[];
  readonly drift: readonly ResourceChange[];
  /** The attributes whose drift could have affected the plan. */
  readonly relevant: readonly { readonly resource: string; readonly attribute: Path }[];
  readonly outputs: readonly OutputChange[];
  readonly checks: readonly Check[];
  readonly prior: State;
  /** What it holds besides, of which we read only the count. */
  readonly unread: Readonly<Record<"deferred" | "invocations", number>>;
}

/** Tells one object from all others in a file. */
export function objectId({ address, deposed }: ResourceObject): string {
  return deposed ? `${address.text} (deposed object ${deposed})` : address.text;
}

/** Whether a release such as "1.11.5" is this one or later. OpenTofu and Terraform number theirs alike. */
export function isAtLeast(release: string | undefined, wanted: `1.${number}`): boolean {
  const rank = (text: string): number => text.split(".", 2).reduce((sum, part) => sum * 1000 + (Number(part) || 0), 0);
  return rank(release ?? "") >= rank(wanted);
}
