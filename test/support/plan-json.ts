import assert from "node:assert/strict";

const byJson = (a, b) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1);

/** Parsed, with each number by its digits, and with the lists sorted whose order differs between two runs of `tofu show`. */
export function comparable(json) {
  const digits = json.replace(/"(?:[^"\\]|\\.)*"|(-?\d[\d.e+-]*)/g, (all, number) => (number ? `"#${number}"` : all));
  return JSON.parse(digits, (key, value) => {
    if (["relevant_attributes", "replace_paths", "child_modules"].includes(key)) return value.sort(byJson);
    // Blocks that stand for an attribute are gone through in the order of a Go map.
    if (["ingress", "egress"].includes(key)) value?.references?.sort();
    return value;
  });
}

/** The paths at which two documents differ, which says more than a diff of thousands of lines. */
export function differences(ours, theirs, path = "") {
  const areAlike = [ours, theirs].every((each) => each && typeof each === "object");
  if (!areAlike || Array.isArray(ours) !== Array.isArray(theirs))
    return ours === theirs ? [] : [`${path}: ${JSON.stringify(ours)} for ${JSON.stringify(theirs)}`.slice(0, 300)];
  return [...new Set([...Object.keys(ours), ...Object.keys(theirs)])].flatMap((key) =>
    differences(ours[key], theirs[key], `${path}/${theirs[key]?.address?.to_display ?? theirs[key]?.address ?? key}`),
  );
}

export function assertSameJson(ours, theirs) {
  assert.deepEqual(differences(comparable(ours), comparable(theirs)), []);
}

export const resourcesIn = (module) =>
  module ? [...(module.resources ?? []), ...(module.child_modules ?? []).flatMap(resourcesIn)] : [];

function flagged(value, flags) {
  if (typeof value === "string") return flags === true && value.length > 0 ? [value] : [];
  return value && flags
    ? Object.entries(value).flatMap(([key, part]) => flagged(part, flags === true || flags[key]))
    : [];
}

/** Every string that the real program, which has the schemas, calls sensitive in a plan or state. */
export function secretsIn(json) {
  const { resource_changes = [], prior_state, values = prior_state?.values } = JSON.parse(json);
  return [
    ...resource_changes.flatMap(({ change }) => [
      ...flagged(change.before, change.before_sensitive),
      ...flagged(change.after, change.after_sensitive),
    ]),
    ...resourcesIn(values?.root_module).flatMap((each) => flagged(each.values, each.sensitive_values)),
  ];
}

export function assertMasked(text, secrets) {
  const lines = (secret) => secret.split("\n").filter((line) => line.length > 40);
  for (const form of secrets.flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), ...lines(secret)]))
    assert.ok(!text.includes(form), form);
}
