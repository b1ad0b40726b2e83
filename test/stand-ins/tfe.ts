import { randomUUID } from "node:crypto";
import { createServer } from "node:https";
import { newAuthority } from "../support/certificates.ts";
import { bodyOf, listen, startProxy } from "../support/servers.ts";

export const HOST = "app.tfe-mock.example";
export const TOKEN = "made-up-team-token.atlasv1";
export const TOKEN_VARIABLE = "TF_TOKEN_app_tfe__mock_example";
const FILES = "files.tfe-mock.example";
const PAGE_SIZE = 2;

/**
 * The HCP Terraform API for the organization "acme", with local execution, as far as OpenTofu and tofucrypt use it.
 * States are served from a second host. `env` leads to both through a proxy that refuses every other host.
 * `intercept(request)` answers in the server's stead by returning `[status, body, headers]`.
 */
export async function startTfe() {
  const service = { workspaces: new Map(), requests: [], add };
  const versions = new Map();

  function add(name, { tags = [], project = "prj-default", states = [] } = {}) {
    const workspace = { id: `ws-${randomUUID()}`, name, tags, project, versions: [] };
    service.workspaces.set(name, workspace);
    for (const content of states) addVersion(workspace, content);
    return workspace;
  }
  function addVersion(workspace, content, sent = {}) {
    const version = { id: `sv-${randomUUID()}`, created: new Date().toISOString(), content, sent };
    versions.set(version.id, version);
    workspace.versions.unshift(version);
    return version;
  }
  const currentOf = (workspace) => workspace.versions.find(({ content }) => content);
  const workspaceJson = (workspace) => ({
    type: "workspaces",
    id: workspace.id,
    attributes: {
      name: workspace.name,
      "tag-names": workspace.tags,
      "execution-mode": "local",
      "terraform-version": "latest",
      permissions: {},
    },
    relationships: {
      "current-state-version": {
        data: currentOf(workspace) ? { type: "state-versions", id: currentOf(workspace).id } : null,
      },
    },
  });
  const versionJson = ({ id, created, content }) => ({
    type: "state-versions",
    id,
    attributes: {
      "created-at": created,
      status: content ? "finalized" : "pending",
      "hosted-state-download-url": content && `https://${HOST}/api/v2/state-versions/${id}/hosted_state`,
      "hosted-state-upload-url": `https://${FILES}/${id}/content`,
      "hosted-json-state-upload-url": `https://${FILES}/${id}/json`,
    },
  });
  const one = (data, status = 200) => (data ? [status, { data }] : [404, {}]);
  function page(items, query) {
    const [number, pages] = [Number(query["page[number]"] ?? 1), Math.ceil(items.length / PAGE_SIZE)];
    const pagination = {
      "current-page": number,
      "total-pages": pages,
      "next-page": number < pages ? number + 1 : null,
    };
    return [200, { data: items.slice((number - 1) * PAGE_SIZE, number * PAGE_SIZE), meta: { pagination } }];
  }

  function answer({ method, url, headers, body }) {
    if (url.host === FILES) {
      const [, id, part] = url.pathname.split("/");
      if (method === "PUT") versions.get(id)[part] = body;
      return [200, method === "PUT" ? "" : versions.get(id)[part]];
    }
    if (url.pathname === "/.well-known/terraform.json")
      return [
        200,
        Object.fromEntries(["tfe.v2", "tfe.v2.1", "state.v2"].map((id) => [id, "/api/v2/"])),
        { "content-type": "application/json" },
      ];
    if (url.pathname === "/api/v2/ping") return [204, "", { "tfp-api-version": "2.6" }];
    if (headers.authorization !== `Bearer ${TOKEN}`) return [401, { errors: [{ title: headers.authorization }] }];
    const query = Object.fromEntries(url.searchParams);
    const [kind, id, part, name] = url.pathname.split("/").slice(3);
    const all = [...service.workspaces.values()];
    const workspace = all.find((each) => (kind === "workspaces" ? each.id === id : each.name === name));
    switch (`${method} ${kind}${kind === "organizations" ? `/${id}` : ""}/${part ?? ""}`) {
      case "GET organizations/acme/entitlement-set":
        return one({ type: "entitlement-sets", id: "org-acme", attributes: { operations: false } });
      case "GET organizations/acme/projects":
        return page([{ type: "projects", id: "prj-shop", attributes: { name: "shop" } }], query);
      case "GET organizations/acme/workspaces": {
        if (name) return one(workspace && workspaceJson(workspace));
        const fits = (each) =>
          each.name.includes(query["search[name]"] ?? "") &&
          (query["search[tags]"]?.split(",") ?? []).every((tag) => each.tags.includes(tag)) &&
          each.project === (query["filter[project][id]"] ?? each.project);
        return page(all.filter(fits).map(workspaceJson), query);
      }
      case "POST workspaces/actions":
      case "PATCH workspaces/":
        return one(workspaceJson(workspace));
      case "GET workspaces/current-state-version":
        return one(currentOf(workspace) && versionJson(currentOf(workspace)));
      case "POST workspaces/state-versions":
        return one(versionJson(addVersion(workspace, undefined, JSON.parse(body).data.attributes)), 201);
      case "GET state-versions/":
        if (id) return one(versions.has(id) && versionJson(versions.get(id)));
        return page(service.workspaces.get(query["filter[workspace][name]"]).versions.map(versionJson), query);
      case "GET state-versions/hosted_state":
        return [302, "", { location: `https://${FILES}/${id}/content` }];
      default:
        return [404, {}];
    }
  }

  async function handle(incoming, response) {
    const { method, headers } = incoming;
    const request = {
      method,
      headers,
      url: new URL(incoming.url, `https://${headers.host}`),
      body: await bodyOf(incoming),
    };
    service.requests.push(request);
    const [status, body = "", more = {}] = service.intercept?.(request) || answer(request);
    response.writeHead(status, more).end(body.constructor === Object ? JSON.stringify(body) : body);
  }

  const authority = await newAuthority();
  const server = await listen(createServer(await authority.issue([HOST, FILES]), handle));
  const proxy = await startProxy({ [HOST]: server.port, [FILES]: server.port });
  return Object.assign(service, {
    env: { HTTPS_PROXY: proxy.url, SSL_CERT_FILE: authority.file },
    close: () => Promise.all([server.close(), proxy.close()]),
  });
}

export const remoteBlock = (workspaces, more = "") =>
  `terraform {\nbackend "remote" {\nhostname = "${HOST}"\norganization = "acme"\n${more}\nworkspaces {\n${workspaces}\n}\n}\n}\n`;
export const cloudBlock = (workspaces, more) => remoteBlock(workspaces, more).replace('backend "remote"', "cloud");
