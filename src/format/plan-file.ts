import { TofucryptError } from "../core/errors.ts";
import { planEntry } from "./plan-entry.ts";
import { Message } from "./protobuf.ts";

// The top level of a plan's `tfplan` entry, by the field numbers that OpenTofu and Terraform share.

const FORMAT_VERSION = 3;

/** The folder of a plan's archive that holds a module's files. `calls` are the names of the calls that lead to it. */
export function moduleFolder(calls: readonly string[]): string {
  return `tfconfig/m-${calls.join(".")}/`;
}

export const PLAN = {
  version: 1,
  variables: 2,
  changes: 3,
  outputs: 4,
  targets: 5,
  excludes: 6,
  backend: 13,
  release: 14,
  relevant: 15,
  mode: 17,
  drift: 18,
  checks: 19,
  errored: 20,
  timestamp: 21,
  /** The rest are Terraform's alone. */
  applyable: 25,
  complete: 26,
  deferred: 27,
  invocations: 30,
} as const;

export function openPlan(archive: Uint8Array): Message {
  const plan = new Message(planEntry(archive, "tfplan") ?? new Uint8Array());
  const version = plan.number(PLAN.version);
  if (version !== FORMAT_VERSION) throw unknownFormat(`version ${version}, and only ${FORMAT_VERSION} is known`);
  return plan;
}

/** Each variable's value as MessagePack, in which a string stands as its UTF-8. */
export function encodedVariables(plan: Message): [name: string, value: Uint8Array][] {
  return Array.from(plan.entries(PLAN.variables), ([name, value]) => [name, value.bytes(1)]);
}

export function workspaceOf(plan: Message): string | undefined {
  return plan.message(PLAN.backend).text(3) || undefined;
}

/** Undefined when the plan does not tell, or cannot be read. */
export function plannedWorkspace(archive: Uint8Array): string | undefined {
  try {
    return workspaceOf(openPlan(archive));
  } catch {
    return undefined;
  }
}

/** The backend that a plan was made for. Its `config` may hold credentials. */
export async function plannedBackend(
  archive: Uint8Array,
): Promise<{ type: string; workspace: string | undefined; config: object }> {
  const { decode } = await import("@msgpack/msgpack");
  const plan = openPlan(archive);
  const backend = plan.message(PLAN.backend);
  try {
    return { type: backend.text(1), workspace: workspaceOf(plan), config: Object(decode(backend.message(2).bytes(1))) };
  } catch {
    throw unknownFormat("its backend cannot be read");
  }
}

export function unknownFormat(reason: string): TofucryptError {
  return new TofucryptError("malformed", `unknown plan format: ${reason}`, {
    hint: "use `tofu show` of the release that wrote it; decrypt still works",
  });
}
