import fc from "fast-check";

const SEED = Number(process.env.FUZZ_SEED ?? 1);
const FACTOR = Number(process.env.FUZZ_FACTOR ?? 1);

/** `npm test` makes `runs` cases from a fixed seed. `npm run fuzz` makes many times more, from a new one. */
export async function check(t, runs, property, salt = 0) {
  const numRuns = Math.ceil(runs * FACTOR);
  await fc.assert(property, { seed: SEED + salt, numRuns });
  t.diagnostic(`${numRuns} cases`);
}
