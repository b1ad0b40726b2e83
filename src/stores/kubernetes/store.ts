import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Backend, ListCall, Listed } from "../../core/store.ts";
import { withOrphans } from "../../core/store.ts";
import { isEnvelope } from "../../format/recognise.ts";
import { Api, type Metadata } from "./api.ts";
import type { Connection } from "./cluster.ts";
import { Lock } from "./lock.ts";
import type { Names } from "./names.ts";
import { copiesIn, newSecret, type Secret, stateIn, withState } from "./secret.ts";
import { writable } from "./writing.ts";

const STRAY = "holds a state, but its name and labels do not make it a workspace, so it was not examined";

/** A state's name is its workspace. */
export function kubernetesStore(connection: Connection, names: Names, context: PluginContext): Backend {
  const api = new Api(connection, names.namespace, context);
  const root = `${connection.cluster.server.replace(/^https?/, "kubernetes")}/${names.namespace}`;
  const label = (workspace: string): string => `${root}/${names.shown(workspace)}`;
  const lockOf = (workspace: string): Lock => new Lock(api, names, workspace);
  const secretNamed = (name: string, call: Call): Promise<Secret | undefined> => api.get("secrets", name, call);

  /** It lists every Secret's metadata, since a state that has lost its labels must not be missed in silence. */
  async function* list(call: ListCall): AsyncIterable<Listed> {
    let isEmpty = true;
    for await (const metadata of api.list("secrets", call)) {
      isEmpty = false;
      const workspace = names.workspaceOf(metadata.name, metadata.labels ?? {});
      if (workspace) yield { name: workspace, workspace };
      const reason = !workspace && call.onGap && (await stray(metadata, call));
      if (reason) call.onGap?.({ location: `${root}/${metadata.name}`, reason });
    }
    if (isEmpty) await api.checkNamespace(call);
  }

  async function stray({ name, labels = {} }: Metadata, call: Call): Promise<string | undefined> {
    return names.resembles(name, labels) && (await secretNamed(name, call))?.data?.tfstate ? STRAY : undefined;
  }

  /** Beside a plaintext state it is no news, and goes when that state is encrypted. */
  async function plaintextBeside(workspace: string, call: Call): Promise<string | undefined> {
    const secret = await secretNamed(names.secret(workspace), call);
    for (const [annotation, copy] of secret ? copiesIn(secret.metadata) : []) {
      if ((await isEncrypted(copy)) || !(await isEncrypted(secret))) continue;
      return `its Secret has an unencrypted copy of a state in its annotation ${annotation}, which \`tofucrypt rotate\` removes`;
    }
    return undefined;
  }

  return {
    list,
    surroundings: {
      label: `${root}/`,
      async *list(call) {
        for await (const { name, labels = {} } of api.list("secrets", call)) {
          const { tfstateSecretSuffix: suffix, tfstateWorkspace: workspace } = labels;
          const theirs = suffix && workspace && name === `tfstate-${workspace}-${suffix}` && names.withSuffix(suffix);
          if (theirs) yield { name: workspace, workspace, store: kubernetesStore(connection, theirs, context) };
        }
      },
    },
    plaintextBeside,
    label,
    stateOf: (workspace) => workspace,
    async read(workspace, call) {
      const secret = await secretNamed(names.secret(workspace), call);
      if (!secret) await api.checkNamespace(call);
      return stateIn(secret);
    },
    async lock(workspace, call) {
      const lease = await lockOf(workspace).take(call.place ?? ["--workspace", workspace], call);
      return writable(api, newSecret(names, workspace), lease);
    },
    async rehearseWrite(workspace, bytes) {
      await withState((await secretNamed(names.secret(workspace), {})) ?? newSecret(names, workspace), bytes);
    },
    ...withOrphans({
      holders: async (workspace, call) => lockOf(workspace).holders(call),
      lift: async (workspace, id, call) => lockOf(workspace).lift(id, call),
    }),
    route: api.route,
  };
}

async function isEncrypted(secret: Pick<Secret, "data"> | undefined): Promise<boolean> {
  const state = await stateIn(secret).catch(() => undefined);
  return state !== undefined && isEnvelope(state);
}
