import { memo } from "../../core/memo.ts";
import { type Data, isList, isMapping, partAt, partsOf, type Step, Unknown } from "../data.ts";
import { isAtLeast, type Marked, type Path, type Plan, type ResourceObject, type State } from "../model.ts";
import { misfitsIn } from "../schemas/schema.ts";
import type { Type } from "../types.ts";
import { Marks } from "./marks.ts";

// A provider's schema says which attributes are sensitive. Only newer releases copy those marks into a file, and they leave
// the objects that they do not touch as an older release wrote them. So a missing mark proves nothing. A value is shown
// only if a schema says that it is harmless, or an object of the same type that this plan has just planned does.

/** One of the values that an object has in the file under review. */
export interface Version {
  /** The same for all versions of one object. */
  readonly id: string;
  readonly value: Data;
  readonly marks: readonly Path[];
  readonly type?: Type;
  readonly doubt?: Doubt | undefined;
}

export interface Doubt {
  readonly reason: string;
  /** What is masked although it has no mark. */
  readonly paths: readonly Path[];
}

export function versionsInState({ objects }: State): Version[] {
  return objects.map((object) => version(object, object, doubtAbout(object, object.value, undefined)));
}

export function versionsInPlan({ changes, drift, prior, release }: Plan): Version[] {
  // From 1.8 on, planning stores the schema's marks, but not for a data source or a replacement.
  const planned = new Set(
    changes.filter(
      ({ address, operations }) =>
        isAtLeast(release, "1.8") && address.mode === "managed" && /^(create|update|no-op)$/.test(operations.join()),
    ),
  );
  const evidence = new Map<string, Evidence>();
  for (const change of planned)
    memo(evidence, typeId(change), () => new Evidence()).add(change.after.value, new Marks(change.after.marks));
  const judged = (object: ResourceObject, marked: Marked): Version =>
    version(object, marked, doubtAbout(object, marked.value, evidence.get(typeId(object))));
  return [
    ...prior.objects.map((object) => judged(object, object)),
    ...[...changes, ...drift].flatMap((change) => [
      judged(change, change.before),
      planned.has(change) ? version(change, change.after, undefined) : judged(change, change.after),
    ]),
  ];
}

function typeId({ provider, address }: ResourceObject): string {
  return `${provider} ${address.mode} ${address.type}`;
}

function version(
  { address, schema }: ResourceObject,
  { value, marks, schemaMarks }: Marked,
  doubt: Doubt | undefined,
): Version {
  // `terraform_data` copies its input to its output without the marks.
  const copied = address.type === "terraform_data" ? marks.filter(([first]) => first === "input") : [];
  const copies = copied.map(([, ...rest]) => ["output", ...rest]);
  return { id: address.text, value, marks: [...marks, ...schemaMarks, ...copies], type: schema?.type, doubt };
}

function doubtAbout(
  { address, schema }: ResourceObject,
  value: Data,
  evidence: Evidence | undefined,
): Doubt | undefined {
  const isCurrent = schema !== undefined && !schema.mismatch?.isOlder;
  const unlisted = isCurrent
    ? misfitsIn(value, schema).flatMap(({ path, cause }) => (cause === "absent" ? [] : [path]))
    : Array.from(partsOf(value), ([name]) => [name]);
  const paths = unlisted.flatMap((path) => {
    const part = path.reduce<Data | undefined>(partAt, value) ?? null;
    const seen = path.reduce<Evidence | undefined>((outer, step) => outer?.at(step), evidence);
    return unproven(part, seen, path);
  });
  const lack = isCurrent ? `the schema of ${address.type} lacks them` : `the schema of ${address.type} is not known`;
  return paths.length > 0 ? { reason: `${lack}; pass --schemas`, paths } : undefined;
}

/** The parts of a value that no planned object shows to be harmless. */
function unproven(value: Data, seen: Evidence | undefined, path: Path): Path[] {
  const parts = [...partsOf(value)];
  const isEmpty = value === null || value === "" || value instanceof Unknown;
  if (isEmpty || (parts.length === 0 && (isList(value) || isMapping(value)))) return [];
  if (!seen?.isPlain || (isMapping(value) && !seen.isMapping)) return [path];
  // An object has all its attributes, so a step that was never seen is into a list or a map, whose items have no marks.
  return parts.flatMap(([step, part]) => unproven(part, seen.at(step) ?? PLAIN, [...path, step]));
}

/** What the planned objects of one type show about one place in its schema. */
class Evidence {
  /** One of them has a known value here, with no mark. */
  isPlain = false;
  /** That value was an object or a map, so an object's attributes are all in `below`. */
  isMapping = false;
  readonly #below = new Map<Step, Evidence>();

  at(step: Step): Evidence | undefined {
    return this.#below.get(typeof step === "number" ? 0 : step);
  }

  add(value: Data, marks: Marks | undefined): void {
    if (value instanceof Unknown || marks?.covers(value)) return;
    this.isPlain = true;
    this.isMapping ||= isMapping(value);
    for (const [step, part] of partsOf(value))
      memo(this.#below, typeof step === "number" ? 0 : step, () => new Evidence()).add(part, marks?.below.get(step));
  }
}

const PLAIN = new Evidence();
PLAIN.isPlain = true;
