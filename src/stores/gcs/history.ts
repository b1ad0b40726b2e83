import { refusal } from "../../core/errors.ts";
import type { History } from "../../core/store.ts";
import { archivePrefix } from "../archive.ts";
import type { Facts, Objects } from "./objects.ts";

/** A version is a generation. Those that soft delete keeps cannot be read or deleted. */
export function history(objects: Objects): History {
  return {
    async versions(name, call) {
      return (await objects.generations(name, call)).map(({ generation, timeCreated, timeDeleted }) => ({
        id: generation,
        time: timeCreated ? new Date(timeCreated) : undefined,
        current: !timeDeleted,
      }));
    },

    async readVersion(name, generation, call, length) {
      return (await objects.read(name, call, { generation, length }))?.bytes;
    },

    async outOfReach(name, call) {
      const kept = await objects.softDeletedBelow({ prefix: name, delimiter: "/" }, call);
      const ends = kept.flatMap((facts) => (facts.name === name ? String(facts.hardDeleteTime) : [])).sort();
      return ends.length > 0 ? { kind: "soft-deleted", text: `soft delete, until ${ends.at(-1)}` } : undefined;
    },

    async deleteVersion(name, id, call) {
      const facts = await objects.facts(name, call, id);
      if (!facts) return undefined;
      // A generation never becomes live again, so this check cannot go stale.
      if (!facts.timeDeleted) throw refusal("the current version is never deleted", "name an earlier version");
      const keeper = protection(facts);
      if (keeper) return `${keeper}; scrub again once that has ended`;
      await objects.deleteGeneration(facts, call);
      return objects.softDeleted(facts, call).then(
        (kept) => kept && `soft delete, until ${kept.hardDeleteTime}`,
        () => "perhaps soft delete, which could not be checked",
      );
    },

    async archives(name, call) {
      const names: string[] = [];
      for await (const { items = [] } of objects.pages({ prefix: archivePrefix(name), delimiter: "/" }, call))
        names.push(...items.map((item) => item.name).filter((copy) => !copy.endsWith("/")));
      return names;
    },
  };
}

function protection({ temporaryHold, eventBasedHold, retention, retentionExpirationTime }: Facts): string | undefined {
  if (temporaryHold) return "a temporary hold";
  if (eventBasedHold) return "an event-based hold";
  const ends = [retention?.retainUntilTime, retentionExpirationTime];
  const end = ends.filter((time) => time && Date.parse(time) > Date.now()).sort();
  return end.length > 0 ? `retention, until ${end.at(-1)}` : undefined;
}
