import type { BlobItem } from "@azure/storage-blob";
import { refusal } from "../../core/errors.ts";
import type { History, Version } from "../../core/store.ts";
import { archiveOf, archivePrefix } from "../archive.ts";
import type { Address, Blobs } from "./blobs.ts";
import { IMMUTABLE, isRejection, NO_BLOB, strangeReply, unless } from "./errors.ts";

const SNAPSHOT = "snapshot-";
/** The ID of the live blob on an account without versioning. */
const LIVE = "current";
const STAMP = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

/** Snapshots and blob versions alike. Those that soft delete keeps cannot be read or deleted. */
export function history(blobs: Blobs): History {
  return {
    async versions(name, call) {
      const found: BlobItem[] = [];
      for await (const item of blobs.list({ prefix: name, includeSnapshots: true, includeVersions: true }, call)) {
        if (item.name === name) found.push(item);
        // Names come in order, so the rest are those of other workspaces and of archive copies.
        else if (found.length > 0) break;
      }
      const stamp = (item: BlobItem): string => item.snapshot || item.versionId || "";
      found.sort((a, b) => Number(isLive(b)) - Number(isLive(a)) || (stamp(a) < stamp(b) ? 1 : -1));
      return found.map(versionOf);
    },

    async readVersion(name, id, call, length) {
      const address = addressOf(name, id);
      return address && (await blobs.read(address, call, length))?.bytes;
    },

    async outOfReach(name, call) {
      const days: number[] = [];
      const query = { prefix: name, includeSnapshots: true, includeVersions: true, includeDeleted: true };
      for await (const item of blobs.list(query, call))
        if (item.name === name && item.deleted) days.push(item.properties.remainingRetentionDays ?? 0);
      // The service counts whole days.
      return days.length > 0 ? { kind: "soft-deleted", text: softDeleteFor(Math.max(...days) + 1) } : undefined;
    },

    async deleteVersion(name, id, call) {
      const address = addressOf(name, id);
      const facts = address && (await blobs.facts(address, call));
      if (!address || !facts) return undefined;
      // A version never becomes current again, so this check cannot go stale.
      if (id === LIVE || (address.versionId && facts.isCurrentVersion))
        throw refusal("the current version is never deleted", "name an earlier version");
      // A server that knows no versions would delete the live blob.
      if (address.versionId && facts.versionId !== id) throw strangeReply();
      try {
        const reply = await blobs.on(address, call, (blob) => blob.delete()).catch(unless(NO_BLOB));
        const permanent = reply?._response.headers.get("x-ms-delete-type-permanent");
        if (permanent === "true") return undefined;
        const days = await blobs.softDeleteDays({});
        if (days) return softDeleteFor(days);
        return permanent ? "soft delete" : "perhaps soft delete, which could not be checked";
      } catch (error) {
        if (!isRejection(error, IMMUTABLE)) throw error;
        return "a legal hold or an immutability policy; scrub again once that has ended";
      }
    },

    async archives(name, call) {
      const names: string[] = [];
      for await (const item of blobs.list({ prefix: archivePrefix(name) }, call))
        if (archiveOf(item.name) === name) names.push(item.name);
      return names;
    },
  };
}

function softDeleteFor(days: number): string {
  return `soft delete, until ${new Date(Date.now() + days * 864e5).toISOString().slice(0, 10)}`;
}

function isLive({ snapshot, versionId, isCurrentVersion }: BlobItem): boolean {
  return !snapshot && (!versionId || isCurrentVersion === true);
}

function versionOf(item: BlobItem): Version {
  const id = item.snapshot ? SNAPSHOT + item.snapshot : item.versionId || LIVE;
  return { id, time: item.properties.lastModified, current: isLive(item) };
}

function addressOf(name: string, id: string): Address | undefined {
  if (id === LIVE) return { name };
  if (STAMP.test(id)) return { name, versionId: id };
  const snapshot = id.slice(SNAPSHOT.length);
  return id.startsWith(SNAPSHOT) && STAMP.test(snapshot) ? { name, snapshot } : undefined;
}
