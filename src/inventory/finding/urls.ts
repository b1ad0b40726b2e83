import { StaleBackend } from "../../config/saved-backend.ts";
import { about, refusal, type TofucryptError, usageError } from "../../core/errors.ts";
import { once } from "../../core/memo.ts";
import type { Call } from "../../core/plugins.ts";
import type { ListCall, Listed, UrlLocation } from "../../core/store.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { archiveOf } from "../../stores/archive.ts";
import type { Inventory } from "../inventory.ts";
import { backendRef, type StateRef, storedRef } from "../reference.ts";

/** A URL's states. Each is the working folder's; those of its own backend are reached with that backend's settings. */
export interface OpenUrl {
  readonly label: string;
  readonly isPrefix: boolean;
  /** The one state, whether or not it exists. */
  one(call: Call): Promise<StateRef>;
  /** Everything under the prefix, states or not. */
  all(call: ListCall): AsyncGenerator<StateRef>;
}

export async function openUrl(inventory: Inventory, url: string): Promise<OpenUrl> {
  const { site } = inventory;
  const working = await inventory.deployments.working();
  const scheme = url.slice(0, url.indexOf(":")).toLowerCase();
  const [typeName, entry] = [...site.backends].find(([, { schemes }]) => schemes.includes(scheme)) ?? [];
  const type = await entry?.load();
  if (!typeName || !type?.parseUrl) {
    const known = [...site.backends.values()].flatMap(({ schemes }) => schemes.map((name) => `${name}://`));
    throw usageError(`${scheme}:// is not a kind of location`, `use a path, or ${known.join(", ")}`);
  }
  const location = type.parseUrl(url);
  const values = { ...(await working.backend.flagArguments(type.arguments)), ...location.implied };
  const store = once(() => location.open(values, working.runtime.context(site.folder)));
  const unknownLockTable = location.lockTable && !values[location.lockTable] ? location.lockTable : undefined;
  const outside = ({ name, workspace, size }: Listed, { stale }: OwnStates): StateRef =>
    storedRef(
      { store: store(), name, refusal: stale ?? (working.keysOverridden ? undefined : keyUnknown()), unknownLockTable },
      { deployment: working, workspace, basis: "url", alone: location.name !== undefined, mayBeLive: !archiveOf(name) },
      { size },
    );

  return {
    label: location.label,
    isPrefix: location.name === undefined,
    async one(call) {
      const { name, label } = location;
      if (name === undefined) throw about(label, usageError("it is a prefix", "name one state"));
      const own = await ownStates(working, typeName, location, call);
      return (
        own.refs.get(label) ??
        outside({ name, workspace: working.inputs.workspace ?? location.workspace?.(values) }, own)
      );
    },
    async *all(call) {
      const own = await ownStates(working, typeName, location, call);
      for await (const listed of store().list(call))
        yield own.refs.get(store().label(listed.name)) ?? outside(listed, own);
    },
  };
}

interface OwnStates {
  readonly refs: ReadonlyMap<string, StateRef>;
  /** The working folder's backend has changed since `init`, so any URL of its kind may be one of its states. */
  readonly stale?: StaleBackend;
}

/** The states of the working folder's backend, by label, where that backend could hold what the URL names. */
async function ownStates(
  working: Deployment,
  typeName: string,
  location: UrlLocation,
  call: ListCall,
): Promise<OwnStates> {
  const refs = new Map<string, StateRef>();
  try {
    working.checkKnown();
    if ((await working.backend.type()) !== typeName) return { refs };
    const store = await working.backend.remote(location.implied);
    const add = (listed: Listed): unknown =>
      working.covers(listed.workspace) && refs.set(store.label(listed.name), backendRef(store, listed, working));
    for (const workspace of new Set([await working.workspace(), "default"])) {
      try {
        add({ name: store.stateOf(workspace), workspace });
      } catch {
        // This backend has no workspaces.
      }
    }
    const place = (label: string): string => label.split("/", 3).join("/");
    if (refs.has(location.label) || ![...refs.keys()].some((label) => place(label) === place(location.label)))
      return { refs };
    for await (const listed of store.list(call)) add(listed);
  } catch (error) {
    if (error instanceof StaleBackend) return { refs, stale: error };
    // A URL needs no working configuration. Without one it counts as outside the backend, which is the stricter case.
    call.signal?.throwIfAborted();
  }
  return { refs };
}

function keyUnknown(): TofucryptError {
  return refusal(
    "it is not a state of this folder's backend, so its key is unknown",
    "run this in its root module, or give the key with --config or a passphrase flag",
  );
}
