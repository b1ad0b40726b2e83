import { checkSize, MAX_SUMMARY_BYTES } from "../core/limits.ts";
import { type Data, Doubtful, extendPath, partsOf, Sensitive, visible } from "./data.ts";
import { writeJson } from "./json.ts";
import { objectId, type Plan, type ResourceObject, type State } from "./model.ts";
import { planDocument, stateDocument } from "./tofu-json.ts";

/** The JSON of `tofu show -json`, and all that a policy would find different in it. */
export interface PlanJson {
  /** As text, since `JSON.parse` rounds long numbers. */
  readonly json: string;
  /** The sections and fields that `tofu` would give and this lacks. */
  readonly missing: readonly string[];
  /** Attributes that are written as strings, but may be numbers, such as "0.1". */
  readonly uncertain: readonly { readonly address: string; readonly path: string }[];
  /** Whether any value of a resource or an output is "(sensitive value)". */
  readonly masked: boolean;
  /** Resources in which values with no mark are masked too, since their sensitive attributes are not known. */
  readonly maskedMore: readonly { readonly address: string; readonly reason: string }[];
}

type Holder = readonly [address: string, value: Data];

export function planJsonOf(plan: Plan): PlanJson {
  const changes = [...plan.changes, ...plan.drift];
  const { ephemeral, deferred, invocations } = plan.unread;
  const lacks = {
    configuration: true,
    relevant_attributes: true,
    "schema_version of new resource types": plan.changes.some(({ schemaVersion }) => schemaVersion === undefined),
    "ephemeral resources": ephemeral > 0,
    deferred_changes: deferred > 0,
    action_invocations: invocations > 0,
  };
  const values = changes.flatMap((change): Holder[] => [
    [objectId(change), change.before.value],
    [objectId(change), change.after.value],
  ]);
  const outputs = plan.outputs.map(({ name, value }): Holder => [`output.${name}`, value]);
  return {
    json: writeJson(planDocument(plan)),
    missing: Object.entries(lacks).flatMap(([name, isMissing]) => (isMissing ? [name] : [])),
    ...caveats([...changes, ...plan.prior.objects], [...values, ...outputs, ...valuesIn(plan.prior)]),
  };
}

export function stateJsonOf(state: State): PlanJson {
  return { json: writeJson(stateDocument(state)), missing: ["checks"], ...caveats(state.objects, valuesIn(state)) };
}

function valuesIn({ objects, outputs }: State): Holder[] {
  return [
    ...objects.map((object): Holder => [objectId(object), object.value]),
    ...outputs.map(({ name, value }): Holder => [`output.${name}`, value]),
  ];
}

function caveats(objects: readonly ResourceObject[], values: readonly Holder[]): Omit<PlanJson, "json" | "missing"> {
  const uncertain = new Map<string, PlanJson["uncertain"][number]>();
  let [masked, size] = [false, 0];
  const steps: (string | number)[] = [];
  const search = (address: string, whole: Data): void => {
    const value = visible(whole);
    masked ||= value instanceof Sensitive;
    if (value instanceof Doubtful) {
      const path = steps.reduce<string>(extendPath, "");
      size += address.length + path.length;
      checkSize("its summary", size, MAX_SUMMARY_BYTES);
      uncertain.set(`${address} ${path}`, { address, path });
    }
    for (const [step, part] of partsOf(value)) {
      steps.push(step);
      search(address, part);
      steps.pop();
    }
  };
  for (const [address, value] of values) search(address, value);
  const reasons = new Map(
    objects.flatMap((object) => (object.maskedBecause ? [[objectId(object), object.maskedBecause]] : [])),
  );
  return {
    uncertain: [...uncertain.values()],
    masked,
    maskedMore: Array.from(reasons, ([address, reason]) => ({ address, reason })),
  };
}
