import { encodeBase64 } from "../core/base64.ts";
import { toUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { decodeJson, encodeJson, isRecord, readFields } from "../core/json.ts";
import { checkCount, MAX_GROUP_MEMBERS, MAX_GROUP_METADATA_BYTES } from "../core/limits.ts";
import { damagedMetadata } from "../core/metadata.ts";
import type { Metadata } from "../core/settings.ts";

// What a key group stores in an envelope's `meta`, as the data of an `external` key provider. See docs/formats.md.

const VERSION = 1;
const MARKER = "tofucrypt_key_group";
export const RECOVERY = "recovery";
export const MEMBER_NAME = /^[\w-]{1,100}$/;

/** All of it is public. */
export interface MemberName {
  readonly name: string;
  /** A key provider's type, or "recovery". */
  readonly type: string;
  /** The age recipient of a recovery member. */
  readonly recipient?: string;
}

export interface StoredMember extends MemberName {
  /** The data key: under AES-GCM with this member's key, or for a recovery member as an age file. */
  readonly wrapped: Uint8Array;
  /** What the member's key providers stored, by their addresses. */
  readonly meta: Metadata;
}

export function writeGroup(members: readonly StoredMember[]): Uint8Array {
  const entries = members.map(({ wrapped, meta, ...member }) => ({
    ...nameOf(member),
    meta:
      meta.size > 0 ? Object.fromEntries(Array.from(meta, ([name, bytes]) => [name, encodeBase64(bytes)])) : undefined,
    wrapped_key: encodeBase64(wrapped),
  }));
  const stored = encodeJson({ external_data: { [MARKER]: VERSION, members: entries } });
  checkLength(stored);
  return stored;
}

/** Undefined for what no key group stored. Nothing in the result is authenticated yet. */
export function readGroup(stored: Uint8Array | undefined): StoredMember[] | undefined {
  const json = stored && decodeJson(stored);
  const data = isRecord(json) ? json.external_data : undefined;
  if (!stored || !isRecord(data) || !Object.hasOwn(data, MARKER)) return undefined;
  if (data[MARKER] !== VERSION) {
    const shown = Number.isSafeInteger(data[MARKER]) ? ` ${data[MARKER]}` : "";
    throw new TofucryptError("malformed", `unknown key group version${shown}: only ${VERSION} is known`, {
      hint: "a newer tofucrypt wrote this file, so upgrade; or the file was altered",
    });
  }
  checkLength(stored);
  if (!Array.isArray(data.members) || data.members.length === 0) throw damagedMetadata("its key group lists no member");
  checkCount("key group members", data.members.length, MAX_GROUP_MEMBERS);
  const members = data.members.map(readMember);
  if (new Set(members.map(({ name }) => name)).size < members.length)
    throw damagedMetadata("its key group lists a member twice");
  return members;
}

/** The members that a file claims to have. Undefined where it has no key group, or one that cannot be read. */
export function claimedMembers(stored: Uint8Array): MemberName[] | undefined {
  try {
    return readGroup(stored)?.map(nameOf);
  } catch (error) {
    if (error instanceof TofucryptError) return undefined;
    throw error;
  }
}

/**
 * The additional data under which `member` wraps the data key. It holds the whole list, so nobody can take a member
 * off the list, and so hide that a revoked key opens the file.
 */
export function wrappingContext(member: MemberName, all: readonly MemberName[]): Uint8Array {
  const lines = all.map(({ name, type, recipient }) => [name, type, recipient].filter(Boolean).join(" "));
  return toUtf8([`tofucrypt key group ${VERSION}`, member.name, ...lines].join("\n"));
}

export function nameOf({ name, type, recipient }: MemberName): MemberName {
  return { name, type, ...(recipient !== undefined && { recipient }) };
}

function readMember(entry: unknown): StoredMember {
  const shape = { name: "string", type: "string", recipient: "string", meta: "object", wrapped_key: "bytes" } as const;
  const { name = "", type = "", recipient, meta = {}, wrapped_key: wrapped } = readFields(entry, shape, true) ?? {};
  const providers = Object.entries(meta).map(
    ([address, value]) => [address, readFields({ value }, { value: "bytes" })?.value] as const,
  );
  const isNamed =
    MEMBER_NAME.test(name) &&
    MEMBER_NAME.test(type) &&
    (type === RECOVERY ? /^age1[a-z\d]+$/.test(recipient ?? "") : recipient === undefined);
  if (!isNamed || !wrapped?.length || providers.some(([, bytes]) => !bytes))
    throw damagedMetadata("a member of its key group is not valid");
  return { ...nameOf({ name, type, recipient }), wrapped, meta: new Map(providers as [string, Uint8Array][]) };
}

function checkLength({ length }: Uint8Array): void {
  if (length <= MAX_GROUP_METADATA_BYTES) return;
  throw new TofucryptError(
    "limit",
    `the key group's metadata is larger than the limit of ${MAX_GROUP_METADATA_BYTES / 1024} KiB`,
    {
      hint: "if tofucrypt wrote this file, it was altered since; restore it from a backup",
    },
  );
}
