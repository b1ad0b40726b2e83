import { type Data, isMapping, partAt, partsOf, type Step } from "./data.ts";
import { Marks } from "./marks.ts";
import {
  isReplacement,
  type Marked,
  objectId,
  type Path,
  type Plan,
  type ResourceChange,
  type ResourceObject,
  type State,
} from "./model.ts";
import { kindOfType, learn, type Type, typeAt } from "./types.ts";

// A provider's schema says which attributes are sensitive, and a file records that only in part. This finds the gaps.

/** One of the values that an object has in the files under review. */
export interface Version extends Marked {
  readonly object: ResourceObject;
  readonly doubt: Doubt | undefined;
}

export interface Doubt {
  readonly reason: string;
  /** What is masked although it has no mark. The empty path is every attribute. */
  readonly paths: readonly Path[];
}

const SECRET_NAME = /pass(word|wd|phrase)|secret|token|private_key|credential|connection_string|bcrypt/;

export function versionsInState({ objects, release }: State): Version[] {
  return objects.map((object) => {
    const doubt = neverRecorded(object, release) ?? (object.marks.length > 0 ? undefined : unmarkedSecret(object));
    return version(object, object, doubt);
  });
}

/** Planning an object records its schema's marks. One that is replaced, deleted or passed over has only its old ones. */
export function versionsInPlan({ changes, drift, prior, release, hasSchemas, targeted }: Plan): Version[] {
  const visited = new Set(changes.map(objectId));
  const recorded = new Set(
    [
      ...changes.filter(
        (change) => change.before.marks.length > 0 || (change.after.value !== null && !isReplacement(change)),
      ),
      ...prior.objects.filter(({ marks }) => marks.length > 0),
    ].map(objectId),
  );
  const lacking = (object: ResourceObject, marked: Marked): Doubt | undefined => {
    if (recorded.has(objectId(object))) return undefined;
    return targeted && !visited.has(objectId(object))
      ? everything("this plan was made with -target or -exclude, and left it out")
      : unmarkedSecret(marked);
  };
  const judged = (object: ResourceObject, marked: Marked, more?: Doubt): Version =>
    version(
      object,
      marked,
      hasSchemas ? undefined : (neverRecorded(object, release) ?? lacking(object, marked) ?? more),
    );
  return [
    ...prior.objects.map((object) => judged(object, object)),
    ...[...changes, ...drift].flatMap((change) => [
      judged(change, change.before),
      judged(change, change.after, newBlocks(change)),
    ]),
  ];
}

/** `terraform_data` is built in, and its schema has no sensitive attribute. */
function version(object: ResourceObject, { value, marks }: Marked, doubt: Doubt | undefined): Version {
  if (object.address.type !== "terraform_data") return { object, value, marks, doubt };
  // It copies its input to its output without the marks.
  const copies = marks.flatMap(([first, ...rest]) => (first === "input" ? [["output", ...rest]] : []));
  return { object, value, marks: [...marks, ...copies], doubt: undefined };
}

function everything(reason: string): Doubt {
  return { reason, paths: [[]] };
}

function neverRecorded({ address }: ResourceObject, release: string | undefined): Doubt | undefined {
  const [major = 0, minor = 0] = (release ?? "").split(".").map((part) => Number(part) || 0);
  if (major * 1000 + minor < 1008)
    return everything("releases before 1.8 do not record which attributes are sensitive");
  return address.mode === "data"
    ? everything("the file may not record which attributes of a data source are sensitive")
    : undefined;
}

/** An older release may have written the object, and a newer one the file. */
function unmarkedSecret({ value }: Marked): Doubt | undefined {
  const looksSecret = ([name, part]: readonly [Step, Data]): boolean =>
    typeof part === "string" && part !== "" && SECRET_NAME.test(String(name));
  return [...partsOf(value)].some(looksSecret)
    ? everything("it seems to hold a secret, but no attribute of it is marked as sensitive")
    : undefined;
}

/** In a replacement, a further block has the marks of the old ones of its kind. Of a new kind, nothing is known. */
function newBlocks(change: ResourceChange): Doubt | undefined {
  const { before, after } = change;
  if (!isReplacement(change) || before.value === null) return undefined;
  const own = new Marks(before.marks);
  const anyIndex = (step: Step): Step => (typeof step === "number" ? 0 : step);
  const ofAnyBlock = new Marks(
    before.marks.filter((path) => typeof path.at(-1) === "string").map((path) => path.map(anyIndex)),
  );
  const paths: Path[] = [];
  const search = (value: Data, seen: Type, marks: Marks | undefined, similar: Marks | undefined, path: Path): void => {
    if (marks?.isWhole) return;
    const isNew = isMapping(value) && value.size > 0 && kindOfType(seen) !== "guess";
    if (isNew || similar?.isWhole) return void paths.push(path);
    for (const [step, part] of partsOf(value)) {
      const inner = typeof step === "number" ? typeAt(seen, step) : partAt(partAt(seen, 1), step);
      search(part, inner, marks?.below.get(step), similar?.below.get(anyIndex(step)), [...path, step]);
    }
  };
  search(after.value, learn(undefined, before.value), own, ofAnyBlock, []);
  return paths.length > 0
    ? { reason: "a plan does not record what is sensitive in the new blocks of a replacement", paths }
    : undefined;
}
