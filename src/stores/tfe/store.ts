import { refusal } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { type Backend, surroundingsIn } from "../../core/store.ts";
import type { Api, Resource } from "./api.ts";

const CURRENT = "current-state-version";

/** Which of an organization's workspaces a store has. A state's name is its workspace's name on the server. */
export interface Reach {
  /** This one alone. Otherwise all that fit the other three. */
  readonly name?: string | undefined;
  readonly prefix?: string | undefined;
  readonly tags?: readonly string[] | undefined;
  readonly project?: string | undefined;
  /** The name that OpenTofu has for it. */
  workspaceOf(name: string): string;
}

/** `sent` is what OpenTofu sends in plaintext beside each envelope. */
export function workspaceStore(api: Api, organization: string, reach: Reach, sent: string): Omit<Backend, "stateOf"> {
  const base = `organizations/${encodeURIComponent(organization)}`;
  const plaintextBeside = `OpenTofu sends this backend ${sent} in plaintext, beside the encrypted state`;
  const readOnly = refusal(
    `tofucrypt does not write here, since that would protect nothing: ${plaintextBeside}`,
    "move the state to another backend, as docs/leaving-terraform.md#leaving-hcp-terraform shows; --local leaves backends out",
  );

  async function workspace(name: string, call: Call): Promise<Resource> {
    const found = await api.one(`${base}/workspaces/${encodeURIComponent(name)}`, call);
    if (!found) throw api.notFound(`the workspace ${organization}/${name}`);
    return found;
  }

  /** A 404 means "no state" only where the workspace does not say that it has one. */
  async function currentOf({ id, relationships }: Resource, call: Call): Promise<Resource | undefined> {
    const version = await api.one(`workspaces/${encodeURIComponent(id)}/${CURRENT}`, call);
    if (!version && relationships?.[CURRENT]?.data) throw api.denied();
    return version;
  }
  const current = async (name: string, call: Call): Promise<Resource | undefined> =>
    currentOf(await workspace(name, call), call);

  async function workspaces({ name, prefix = "", tags, project }: Reach, call: Call): Promise<Resource[]> {
    if (name) return [await workspace(name, call)];
    const all = (kind: string, query: Record<string, string>): Promise<Resource[]> =>
      api.all(`${base}/${kind}`, query, `the organization ${organization}`, call);
    const projects = project ? await all("projects", { "filter[names]": project }) : [];
    // OpenTofu too lists without the project if it finds none of that name.
    const id = projects.find(({ attributes }) => attributes.name === project)?.id;
    const found = await all("workspaces", {
      ...(prefix && { "search[name]": prefix }),
      ...(tags && { "search[tags]": tags.join(",") }),
      ...(id && { "filter[project][id]": id }),
    });
    return found.filter(({ attributes }) => String(attributes.name).startsWith(prefix));
  }

  return {
    readOnly,
    route: api.route,
    surroundings: {
      label: labelOf(api.host, organization, ""),
      list: (call) =>
        surroundingsIn("", workspaceStore(api, organization, { workspaceOf: (name) => name }, sent)).list(call),
    },
    plaintextBeside: async () =>
      `${plaintextBeside}; docs/leaving-terraform.md#leaving-hcp-terraform shows how to move it`,
    async *list(call) {
      for (const found of await workspaces(reach, call)) {
        const name = String(found.attributes.name);
        if (found.relationships?.[CURRENT]?.data || (await currentOf(found, call)))
          yield { name, workspace: reach.workspaceOf(name) };
      }
    },
    label: (name) => labelOf(api.host, organization, name),
    async read(name, call) {
      // No workspace has this sign in its name, so the name is that of a version.
      if (name.includes("@")) return undefined;
      const version = await current(name, call);
      return version && api.download(version, call);
    },
    modified: async (name, call) => timeOf(await current(name, call)),
    lock: () => Promise.reject(readOnly),
    history: {
      async versions(name, call) {
        const latest = await current(name, call);
        const query = { "filter[organization][name]": organization, "filter[workspace][name]": name };
        const all = await api.all("state-versions", query, `the history of ${organization}/${name}`, call);
        // A version that was announced and never uploaded has no content.
        return all
          .filter(({ attributes: { status } }) => status !== "pending" && status !== "discarded")
          .map((version) => ({ id: version.id, time: timeOf(version), current: version.id === latest?.id }));
      },
      async readVersion(_name, id, call) {
        const version = await api.one(`state-versions/${encodeURIComponent(id)}`, call);
        return version && api.download(version, call);
      },
      deleteVersion: () => Promise.reject(readOnly),
      archives: async () => [],
    },
  };
}

export function labelOf(host: string, organization: string, name: string): string {
  return `tfe://${host}/${organization}/${name}`;
}

function timeOf(version: Resource | undefined): Date | undefined {
  const time = Date.parse(String(version?.attributes["created-at"]));
  return Number.isNaN(time) ? undefined : new Date(time);
}
