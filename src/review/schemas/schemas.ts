import { constantString } from "../../config/decode.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { hasCode } from "../../core/errors.ts";
import type { NamedPath } from "../../core/given-path.ts";
import { MAX_REVIEWED_BYTES } from "../../core/limits.ts";
import { memo } from "../../core/memo.ts";
import { readWhole } from "../../core/read-file.ts";
import { planEntry } from "../../format/plan-entry.ts";
import { damagedPlan } from "../../format/protobuf.ts";
import { parseNative } from "../../hcl/index.ts";
import type { Budget } from "../data.ts";
import { printedSchemas } from "./printed.ts";
import type { Schema, SchemaSource } from "./schema.ts";
import { storedSchemas } from "./stored.ts";
import { loadTable } from "./table.ts";

// Where schemas come from, in this order: the plan itself, the user's file, and the built-in table.

export interface Schemas {
  readonly forState: SchemaSource;
  forPlan(archive: Uint8Array, budget: Budget): SchemaSource;
}

const LOCK_FILE = ".terraform.lock.hcl";

/** `file` holds the output of `tofu providers schema -json`. */
export async function loadSchemas(file?: NamedPath): Promise<Schemas> {
  const table = await loadTable();
  const given = file && printedSchemas(await readWhole(file.path, file.label, MAX_REVIEWED_BYTES), file.label);
  return {
    forState: firstOf([given, table(new Map())]),
    forPlan(archive, budget) {
      const stored = planEntry(archive, "tfschemas");
      return firstOf([stored && storedSchemas(stored, budget), given, table(lockedVersions(archive))]);
    },
  };
}

function firstOf(sources: readonly (SchemaSource | undefined)[]): SchemaSource {
  const found = new Map<string, Schema | undefined>();
  return (...key) =>
    memo(found, key.join(" "), () =>
      sources.reduce<Schema | undefined>((first, source) => first ?? source?.(...key), undefined),
    );
}

export function lockFileOf(archive: Uint8Array): string {
  return fromUtf8(planEntry(archive, LOCK_FILE) ?? new Uint8Array());
}

/** The version of each provider that a plan was made with, by its address. */
export function lockedVersions(archive: Uint8Array): Map<string, string> {
  try {
    const file = parseNative({ name: LOCK_FILE, text: lockFileOf(archive) });
    return new Map(
      file.content({ blocks: { provider: 1 }, partial: true }).blocks.map(({ labels: [address = ""], body }) => {
        const version = body.content({ attributes: ["version"], partial: true }).attributes.get("version");
        return [address, version ? constantString(version) : ""];
      }),
    );
  } catch (error) {
    throw hasCode(error, "config") ? damagedPlan("its lock file is not valid") : error;
  }
}
