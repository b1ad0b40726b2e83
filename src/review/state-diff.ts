import { compareStrings } from "../hcl/index.ts";
import { isSame } from "./data.ts";
import { Comparer } from "./differences.ts";
import { objectId, type State } from "./model.ts";
import { byAddress, type ChangedOutput, type ObjectChange } from "./plan-summary.ts";

export interface StateDifference {
  /** Whether an object or an output differs. The serial, the lineage and the release do not count. */
  readonly hasChanges: boolean;
  /** The action is "create", "update" or "delete". A moved resource is deleted at one address and created at another. */
  readonly changes: readonly (ObjectChange & {
    /** What differs besides its attributes: "provider", "tainted", "dependencies", "identity" or "schema version". */
    readonly metadata: readonly string[];
    /** Whether it is tainted in the new state, as after a creation that failed halfway. */
    readonly tainted: boolean;
  })[];
  readonly outputs: readonly ChangedOutput[];
}

/** The states are masked together. */
export function compareStates(old: State, next: State, withValues: boolean): StateDifference {
  const comparer = new Comparer(withValues);
  const changes = paired(old.objects, next.objects, objectId).flatMap(({ before, after, either, action }) => {
    const facts =
      before &&
      after &&
      ({
        provider: [before.provider, after.provider],
        tainted: [before.tainted, after.tainted],
        dependencies: [before.dependsOn, after.dependsOn],
        identity: [before.identity ?? null, after.identity ?? null],
        "schema version": [before.schemaVersion, after.schemaVersion],
      } as const);
    const metadata = Object.entries(facts ?? {}).flatMap(([name, [a, b]]) => (isSame(a, b) ? [] : [name]));
    if (before && after && metadata.length === 0 && isSame(before.value, after.value)) return [];
    return {
      address: either.address.text,
      actions: [action],
      deposed: either.deposed ?? null,
      maskedBecause: either.maskedBecause ?? null,
      metadata,
      tainted: after?.tainted ?? false,
      ...comparer.compare(before?.value ?? null, after?.value ?? null),
    };
  });
  const outputs = paired(old.outputs, next.outputs, ({ name }) => name).flatMap(({ before, after, either, action }) => {
    if (before && after && before.sensitive === after.sensitive && isSame(before.value, after.value)) return [];
    const values = withValues && { values: comparer.compare(before?.value ?? null, after?.value ?? null).values };
    return { name: either.name, action, ...values };
  });
  return {
    hasChanges: changes.length + outputs.length > 0,
    changes: changes.sort(byAddress),
    outputs: outputs.sort((a, b) => compareStrings(a.name, b.name)),
  };
}

/** Each object and output of a state with its values, as if it were new. */
export function listValues(state: State): StateDifference {
  return compareStates({ ...state, objects: [], outputs: [] }, state, true);
}

interface Paired<T> {
  readonly before: T | undefined;
  readonly after: T | undefined;
  readonly either: T;
  readonly action: "create" | "update" | "delete";
}

function paired<T>(old: readonly T[], next: readonly T[], idOf: (item: T) => string): Paired<T>[] {
  const [a, b] = [old, next].map((items) => new Map(items.map((item) => [idOf(item), item]))) as [
    Map<string, T>,
    Map<string, T>,
  ];
  return Array.from(new Map([...a, ...b]), ([id, either]) => {
    const [before, after] = [a.get(id), b.get(id)];
    return { before, after, either, action: before ? (after ? "update" : "delete") : "create" };
  });
}
