import { PbfReader } from "pbf";
import { fromUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { checkCount, checkSize, MAX_ENTRIES, MAX_FIELD_BYTES, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { memo } from "../core/memo.ts";
import { planEntry } from "./plan-entry.ts";
import { isEmpty, recognise } from "./recognise.ts";

// Reads a plan's `tfplan` entry by the field numbers that OpenTofu and Terraform share. Values are never decoded.

export type Action = "create" | "update" | "replace" | "delete" | "read" | "import" | "move" | "forget";

export interface PlannedChange {
  readonly address: string;
  /** One resource can be imported or moved, and changed as well. */
  readonly actions: readonly Action[];
  readonly previousAddress: string | null;
  /** The key of an old object that a replacement left behind. */
  readonly deposed: string | null;
}

export interface PlanSummary {
  readonly release: string | null;
  /** Of the state that it was planned against. */
  readonly serial: number | null;
  readonly lineage: string | null;
  readonly mode: "normal" | "destroy" | "refresh-only";
  /** Planning failed midway, so it cannot be applied and its changes may be incomplete. */
  readonly errored: boolean;
  readonly hasChanges: boolean;
  readonly changes: readonly PlannedChange[];
  readonly totals: Readonly<Record<"import" | "add" | "change" | "destroy" | "forget", number>>;
  readonly outputs: readonly { readonly name: string; readonly action: Action }[];
}

const FORMAT_VERSION = 3;
const PLAN = {
  version: 1,
  variables: 2,
  changes: 3,
  outputs: 4,
  backend: 13,
  release: 14,
  mode: 17,
  drift: 18,
  errored: 20,
  invocations: 30,
};
const RESOURCE = { deposed: 7, change: 9, address: 13, previousAddress: 14 };
const CHANGE = { action: 1, importing: 5 };
const MODES = ["normal", "destroy", "refresh-only"] as const;

/** 9 is Terraform's "create, then forget". OpenTofu 1.11 uses it too, but only for ephemeral resources. */
const ACTIONS: Readonly<Record<number, readonly Action[]>> = {
  0: [],
  1: ["create"],
  2: ["read"],
  3: ["update"],
  5: ["delete"],
  6: ["replace"],
  7: ["replace"],
  8: ["forget"],
  9: ["create", "forget"],
  10: ["forget", "create"],
};

export function summarisePlan(archive: Uint8Array): PlanSummary {
  const plan = readPlan(archive);
  let size = 0;
  const admit = <T>(entries: T[]): T[] => {
    size += JSON.stringify(entries).length;
    checkSize("its summary", size, MAX_SUMMARY_BYTES);
    return entries;
  };
  const changes = plan.all(PLAN.changes).flatMap((bytes) => admit(resourceChange(new Message(bytes))));
  const outputs = plan.all(PLAN.outputs).flatMap((bytes) => {
    const output = new Message(bytes);
    return admit(actionsOf(output.message(2)).map((action) => ({ name: output.text(1), action })));
  });
  const count = (...wanted: Action[]): number =>
    changes.filter(({ actions }) => actions.some((action) => wanted.includes(action))).length;
  const mode = MODES[plan.number(PLAN.mode)] ?? "normal";
  const drifted = mode === "refresh-only" && plan.all(PLAN.drift).length > 0;
  const state = planEntry(archive, "tfstate");
  const { serial, lineage } = state && !isEmpty(state) ? recognise(state) : { serial: undefined, lineage: undefined };
  return {
    release: plan.text(PLAN.release) || null,
    serial: serial === undefined ? null : Number(serial),
    lineage: lineage ?? null,
    mode,
    errored: plan.number(PLAN.errored) !== 0,
    hasChanges: drifted || changes.length + outputs.length + plan.all(PLAN.invocations).length > 0,
    changes: changes.sort((a, b) => byName(a.address, b.address)),
    totals: {
      import: count("import"),
      add: count("create", "replace"),
      change: count("update"),
      destroy: count("delete", "replace"),
      forget: count("forget"),
    },
    outputs: outputs.sort((a, b) => byName(a.name, b.name)),
  };
}

/** The variables' values as the plan encodes them, in which a string stands as its UTF-8. */
export function encodedVariables(archive: Uint8Array): Uint8Array[] {
  return readPlan(archive)
    .all(PLAN.variables)
    .flatMap((entry) => new Message(entry).all(2));
}

/** The names of the variables that are not null. */
export function variablesSet(archive: Uint8Array): string[] {
  // MessagePack's nil, by itself or after the type that a variable's value is stored with.
  const isNull = (value: Uint8Array): boolean =>
    value.at(-1) === 0xc0 && value.length === (value[0] === 0x92 && value[1] === 0xc4 ? 4 + (value[2] ?? 0) : 1);
  return readPlan(archive)
    .all(PLAN.variables)
    .map((entry) => new Message(entry))
    .filter((entry) => !entry.message(2).all(1).some(isNull))
    .map((entry) => entry.text(1));
}

/** Undefined when the plan does not tell, or cannot be read. */
export function plannedWorkspace(archive: Uint8Array): string | undefined {
  try {
    return readPlan(archive).message(PLAN.backend).text(3) || undefined;
  } catch {
    return undefined;
  }
}

function readPlan(archive: Uint8Array): Message {
  const plan = new Message(planEntry(archive, "tfplan") ?? new Uint8Array());
  const version = plan.number(PLAN.version);
  if (version !== FORMAT_VERSION)
    throw unknownFormat(`unknown plan format: version ${version}, and only ${FORMAT_VERSION} is known`);
  return plan;
}

/** As in OpenTofu's own display, ephemeral resources and dropped data sources are no changes. */
function resourceChange(resource: Message): PlannedChange[] {
  const address = resource.text(RESOURCE.address);
  if (address === "") throw unknownFormat("unknown plan format: a change has no address, as in Terraform before 0.15");
  const withoutKeys = address.replace(/\\./gs, "").replace(/\["[^"]*"\]|\[\d+\]/g, "");
  const mode = /^(?:module\.[^.]+\.)*(data|ephemeral)\.[^.]+\.[^.]+$/.exec(withoutKeys)?.[1];
  if (mode === "ephemeral") return [];
  const change = resource.message(RESOURCE.change);
  const previous = resource.text(RESOURCE.previousAddress);
  const moved = previous !== "" && previous !== address;
  const actions: Action[] = [
    ...(change.all(CHANGE.importing).length > 0 ? (["import"] as const) : []),
    ...(moved ? (["move"] as const) : []),
    ...actionsOf(change),
  ];
  if (actions.length === 0 || (mode === "data" && actions.includes("delete"))) return [];
  return [
    { address, actions, previousAddress: moved ? previous : null, deposed: resource.text(RESOURCE.deposed) || null },
  ];
}

function actionsOf(change: Message): readonly Action[] {
  const code = change.number(CHANGE.action);
  const actions = ACTIONS[code];
  if (!actions) throw unknownFormat(`unknown plan format: it has an action numbered ${code}`);
  return actions;
}

/** One level of a protobuf message. */
class Message {
  readonly #numbers = new Map<number, number>();
  readonly #parts = new Map<number, Uint8Array[]>();

  constructor(bytes: Uint8Array) {
    const reader = new PbfReader(bytes);
    let count = 0;
    try {
      reader.readFields((field) => {
        checkCount("entries", ++count, MAX_ENTRIES);
        if (reader.type === 0) this.#numbers.set(field, reader.readVarint());
        else if (reader.type === 2) memo(this.#parts, field, () => []).push(reader.readBytes());
      }, undefined);
    } catch (error) {
      throw error instanceof TofucryptError ? error : damagedPlan();
    }
    if (reader.pos !== bytes.length) throw damagedPlan();
  }

  number(field: number): number {
    return this.#numbers.get(field) ?? 0;
  }

  all(field: number): readonly Uint8Array[] {
    return this.#parts.get(field) ?? [];
  }

  text(field: number): string {
    const bytes = this.all(field).at(-1) ?? new Uint8Array();
    checkSize("a name in it", bytes.length, MAX_FIELD_BYTES);
    return fromUtf8(bytes);
  }

  message(field: number): Message {
    return new Message(this.all(field).at(-1) ?? new Uint8Array());
  }
}

function byName(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

function damagedPlan(): TofucryptError {
  return new TofucryptError("malformed", "damaged plan: its tfplan entry is not valid protobuf", {
    hint: "plan again",
  });
}

function unknownFormat(message: string): TofucryptError {
  return new TofucryptError("malformed", message, {
    hint: "use `tofu show` of the release that wrote it; decrypt still works",
  });
}
