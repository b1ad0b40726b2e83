import { configError } from "../../core/errors.ts";
import type { BackendType } from "../../core/store.ts";
import { archiveOf } from "../archive.ts";
import { Client } from "./client.ts";
import { isReachable, pathOf, stateKey, workspaceOf } from "./names.ts";
import { labelOf, serverName } from "./server.ts";
import { ARGUMENTS, readServer } from "./settings.ts";
import { consulStore, surroundingsOf } from "./store.ts";
import { parseLabel, reach } from "./url.ts";

/** Consul's key-value store. A state's name is its key. */
export const consul: BackendType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const { path } = values;
    if (!isReachable(path))
      throw configError("path is not a key that Consul can serve", "write it with no leading /, and no //, . or ..");
    const client = new Client(readServer(values, context.env), values, context);
    return {
      ...consulStore(client, path, values),
      surroundings: surroundingsOf(client, path, values),
      stateOf(workspace) {
        if (!workspace.includes("/")) return stateKey(path, workspace);
        throw configError("a workspace's name cannot hold a /", "check --workspace and TF_WORKSPACE");
      },
    };
  },

  /** A key may end in `/`, so every URL is one state. */
  parseUrl(url) {
    const { server: wanted, key } = parseLabel(url);
    const state = archiveOf(key) ?? key;
    return {
      label: labelOf(serverName(wanted), key),
      name: key,
      workspace: () => workspaceOf(pathOf(state), state),
      open(values, context) {
        const { server, env } = reach(wanted, values, context.env);
        return consulStore(new Client(server, values, { ...context, env }), key, values);
      },
    };
  },
};
