import { fromUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { checkCount, checkSize, MAX_FIELD_BYTES } from "../core/limits.ts";
import { decodeString, kindOf, scanJson } from "./json-scanner.ts";

const MAX_MEMBERS = 100_000;

/** An object's members as views of its text, by lower-case name. */
export type Members = ReadonlyMap<string, Uint8Array>;

/** As Go reads an object into a struct: names match in any case, the last one counts, and null is absent. */
export function membersOf(text: Uint8Array): Members {
  const members = new Map<string, Uint8Array>();
  let count = 0;
  scanJson(text, (key, value) => {
    checkCount("fields in one object", ++count, MAX_MEMBERS);
    if (kindOf(value) !== "null") members.set(key.toLowerCase(), value);
  });
  return members;
}

export function stringMember(members: Members, name: string): string | undefined {
  const value = members.get(name);
  if (!value) return undefined;
  if (kindOf(value) !== "string") throw damaged(`its ${name} is not a string`);
  checkSize(`its ${name}`, value.length, MAX_FIELD_BYTES);
  return decodeString(value);
}

/** The two fields that a state and its envelope share. */
export interface Identity {
  readonly serial: bigint | undefined;
  readonly lineage: string | undefined;
}

export function identityOf(members: Members): Identity {
  const value = members.get("serial");
  const digits = value && fromUtf8(value.subarray(0, 32));
  const serial = digits !== undefined && /^-?\d+$/.test(digits) ? BigInt(digits) : undefined;
  if (value && (serial === undefined || serial !== BigInt.asIntN(64, serial))) {
    throw damaged("its serial is not a whole number of 64 bits");
  }
  return { serial, lineage: stringMember(members, "lineage") || undefined };
}

export function damaged(reason: string): TofucryptError {
  return new TofucryptError("malformed", `damaged file: ${reason}`, {
    hint: "OpenTofu cannot read it either; restore it from a backup or an earlier version",
  });
}
