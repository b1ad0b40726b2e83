import { encodeBase64 } from "../core/base64.ts";
import { toUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { decodeJson, encodeJson, isRecord, readFields } from "../core/json.ts";
import { checkCount, MAX_GROUP_MEMBERS, MAX_GROUP_METADATA_BYTES } from "../core/limits.ts";
import { damagedMetadata } from "../core/metadata.ts";
import type { Metadata } from "../core/settings.ts";

// What a key group stores in an envelope's `meta`, as the data of an `external` key provider. See docs/formats.md.

export const GROUP_VERSION = 2;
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

/** The members of one file, and the version under whose rules they wrapped its key. */
export interface Roster {
  readonly version: 1 | typeof GROUP_VERSION;
  readonly members: readonly MemberName[];
}

export interface StoredGroup extends Roster {
  readonly members: readonly StoredMember[];
  /** Over `macInput`. Version 1 has none. */
  readonly mac: Uint8Array | undefined;
}

export function writeGroup(members: readonly StoredMember[], mac: Uint8Array): Uint8Array {
  const stored = encodeJson({ external_data: dataOf(members, mac) });
  checkLength(stored);
  return stored;
}

/** Undefined for what no key group stored. Nothing in the result is authenticated yet. */
export function readGroup(stored: Uint8Array | undefined): StoredGroup | undefined {
  const json = stored && decodeJson(stored);
  const data = isRecord(json) ? json.external_data : undefined;
  if (!stored || !isRecord(data) || !Object.hasOwn(data, MARKER)) return undefined;
  const version = data[MARKER];
  if (version !== 1 && version !== GROUP_VERSION) {
    const shown = Number.isSafeInteger(version) ? ` ${version}` : "";
    throw new TofucryptError("malformed", `unknown key group version${shown}: only 1 and ${GROUP_VERSION} are known`, {
      hint: "a newer tofucrypt wrote this file, so upgrade; or the file was altered",
    });
  }
  checkLength(stored);
  if (!Array.isArray(data.members) || data.members.length === 0) throw damagedMetadata("its key group lists no member");
  checkCount("key group members", data.members.length, MAX_GROUP_MEMBERS);
  const members = data.members.map(readMember);
  if (new Set(members.map(({ name }) => name)).size < members.length)
    throw damagedMetadata("its key group lists a member twice");
  if (version === 1) return { version, members, mac: undefined };

  const mac = readFields(data, { mac: "bytes" })?.mac;
  if (!mac?.length) throw damagedMetadata("its key group has no MAC");
  // Only one spelling is accepted, so no part of the metadata lies outside the MAC.
  if (sortedJson(data) !== sortedJson(dataOf(members, mac)))
    throw damagedMetadata("its key group is not as tofucrypt writes it");
  return { version, members, mac };
}

/** What the MAC covers: the whole list, wrapped keys included. OpenTofu reorders an object's fields, so they are sorted. */
export function macInput(members: readonly StoredMember[]): Uint8Array {
  return toUtf8(sortedJson(members.map(entryOf)));
}

function dataOf(members: readonly StoredMember[], mac: Uint8Array): unknown {
  return { [MARKER]: GROUP_VERSION, members: members.map(entryOf), mac: encodeBase64(mac) };
}

function entryOf({ wrapped, meta, ...member }: StoredMember): unknown {
  const providers = Array.from(meta, ([name, bytes]) => [name, encodeBase64(bytes)]);
  return {
    ...nameOf(member),
    meta: providers.length > 0 ? Object.fromEntries(providers) : undefined,
    wrapped_key: encodeBase64(wrapped),
  };
}

/** Anything deeper than a member's `meta` is left out, since no valid group has it and it could be of any depth. */
function sortedJson(value: unknown, depth = 4): string {
  const inner = (item: unknown): string => (depth > 0 ? sortedJson(item, depth - 1) : "");
  if (Array.isArray(value)) return `[${value.map(inner)}]`;
  if (!isRecord(value)) return JSON.stringify(value);
  const names = Object.keys(value).filter((name) => value[name] !== undefined);
  return `{${names.sort().map((name) => `${JSON.stringify(name)}:${inner(value[name])}`)}}`;
}

/** The group that a file claims to have. Undefined where it has none, or one that cannot be read. */
export function claimedGroup(stored: Uint8Array): Roster | undefined {
  try {
    const group = readGroup(stored);
    return group && { version: group.version, members: group.members.map(nameOf) };
  } catch (error) {
    if (error instanceof TofucryptError) return undefined;
    throw error;
  }
}

export function claimedGroups(meta: Metadata | undefined): Roster[] {
  return [...(meta?.values() ?? [])].flatMap((stored) => claimedGroup(stored) ?? []);
}

/** Such a file is a backup, which no configuration opens. */
export function isForRecoveryOnly(meta: Metadata): boolean {
  const members = claimedGroups(meta).flatMap((group) => group.members);
  return meta.size === 1 && members.length > 0 && members.every(({ type }) => type === RECOVERY);
}

export function hasOldGroup(meta: Metadata | undefined): boolean {
  return claimedGroups(meta).some(({ version }) => version < GROUP_VERSION);
}

/**
 * The additional data under which `member` wraps the data key. A removed member knows the data keys of its old files,
 * and so can make their MACs. This binds each entry to the whole list, so that it cannot take itself off that list.
 */
export function wrappingContext(member: MemberName, { version, members }: Roster): Uint8Array {
  const lines = members.map(({ name, type, recipient }) => [name, type, recipient].filter(Boolean).join(" "));
  return toUtf8([`tofucrypt key group ${version}`, member.name, ...lines].join("\n"));
}

/** A member with another name, type or recipient is another member. */
export function findMember<T extends MemberName>(
  { name, type, recipient }: MemberName,
  all: readonly T[],
): T | undefined {
  return all.find((other) => other.name === name && other.type === type && other.recipient === recipient);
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
