import assert from "node:assert/strict";
import { after, afterEach, before } from "node:test";
import { runIn } from "./engine.ts";
import { assertFails, folderWith, writeFiles } from "./run.ts";
import { keyed, STATE_SECRET } from "./samples.ts";

/** Starts a fixture, as `storeSuite` describes it, for the enclosing `describe`. */
export function harness(start) {
  let fixture;
  const projects = [];
  const places = [];
  before(async () => {
    fixture = await start();
  });
  afterEach(async () => {
    for (const place of places.splice(0)) place.fail?.(undefined, 0);
    await Promise.all(projects.splice(0).map(({ close }) => close()));
  });
  after(() => fixture.close?.());

  /** A new place, as the backend of the root module in `folder`. */
  async function placeFor(folder) {
    const place = await fixture.fresh(folder);
    places.push(place);
    writeFiles(folder, { "backend.tf": `terraform {\n${place.backend}\n}\n` });
    return place;
  }

  async function open(content, options = {}) {
    const folder = folderWith({ "main.tf": keyed(1) });
    const place = await placeFor(folder);
    if (content) await place.put("default", content);
    const keys = { env: place.env, ...options };
    const item = () => projects[projects.push(runIn(folder, keys)) - 1].slot();
    const { store, name: key } = await item();
    return { place, folder, keys, store, key, another: async () => (await item()).store };
  }

  const secrets = () => [...fixture.secrets, STATE_SECRET];
  async function refused(running, code, ...patterns) {
    await assertFails(running, code, patterns, secrets());
  }

  /** Passes a run's result on. */
  function assertNoSecret(result, more = []) {
    for (const secret of [...secrets(), ...more]) assert.ok(!(result.out + result.err).includes(secret), result.err);
    return result;
  }
  return { open, placeFor, refused, assertNoSecret };
}
