import { failure } from "./azure-storage.ts";

const KEY = "x-ms-encryption-key-sha256";
const SCOPE = "x-ms-encryption-scope";
const PAGE = 2;

/**
 * What Azurite lacks, modelled on Azure's documentation: blob versions, soft delete, legal holds, customer-provided
 * keys and encryption scopes. It has one container, lists two entries a page, and checks no signature.
 */
export function versionedBlobs() {
  let clock = 0;
  const service = { entries: [], leases: new Map(), softDeleteDays: 0 };
  const live = (name) => service.entries.find((entry) => entry.name === name && entry.current);

  function put(name, body, headers = {}) {
    Object.assign(live(name) ?? {}, { current: false });
    const id = new Date(Date.UTC(2026, 0, 1, 0, 0, ++clock)).toISOString().replace("Z", "0000Z");
    service.entries.push({ name, id, current: true, etag: `"0x${clock}"`, body: Buffer.from(body), headers });
    return service.entries.at(-1);
  }

  function list(query) {
    const withVersions = query.get("include")?.includes("versions");
    const all = service.entries
      .filter(({ name, current }) => name.startsWith(query.get("prefix") ?? "") && (current || withVersions))
      .filter(({ deleted }) => !deleted || query.get("include")?.includes("deleted"))
      .sort((a, b) => (a.name === b.name ? 0 : a.name < b.name ? -1 : 1));
    const start = Number(query.get("marker"));
    const blobs = all.slice(start, start + PAGE).map(
      ({ name, id, current, body, deleted }) =>
        `<Blob><Name>${name}</Name>${deleted ? "<Deleted>true</Deleted>" : ""}<VersionId>${id}</VersionId>${current ? "<IsCurrentVersion>true</IsCurrentVersion>" : ""}
        <Properties><Last-Modified>${new Date(id).toUTCString()}</Last-Modified><Content-Length>${body.length}</Content-Length></Properties></Blob>`,
    );
    const next = start + PAGE < all.length ? start + PAGE : "";
    return `<EnumerationResults ContainerName="states"><Blobs>${blobs.join("")}</Blobs><NextMarker>${next}</NextMarker></EnumerationResults>`;
  }

  function lease(name, headers) {
    const [held, action] = [service.leases.get(name), headers["x-ms-lease-action"]];
    if (action === "acquire") {
      if (held && held !== headers["x-ms-proposed-lease-id"]) return failure(409, "LeaseAlreadyPresent");
      service.leases.set(name, headers["x-ms-proposed-lease-id"]);
      return { status: 201 };
    }
    if (held !== headers["x-ms-lease-id"]) return failure(409, "LeaseIdMismatchWithLeaseOperation");
    service.leases.delete(name);
    return { status: 200 };
  }

  function answer({ method, url, headers, body }) {
    const [query, name] = [url.searchParams, decodeURIComponent(url.pathname.split("/").slice(2).join("/"))];
    const [comp, version] = [query.get("comp"), query.get("versionid")];
    const xml = (text) => ({ status: 200, headers: { "content-type": "application/xml" }, body: text });
    if (comp === "list") return xml(list(query));
    if (comp === "properties") {
      const policy = `<Enabled>${service.softDeleteDays > 0}</Enabled><Days>${service.softDeleteDays}</Days>`;
      return xml(
        `<StorageServiceProperties><DeleteRetentionPolicy>${policy}</DeleteRetentionPolicy></StorageServiceProperties>`,
      );
    }
    const entry = version ? service.entries.find((old) => old.name === name && old.id === version) : live(name);
    const given = Object.fromEntries(
      Object.entries(headers).filter(([header]) => header.startsWith("x-ms-meta-") || [KEY, SCOPE].includes(header)),
    );
    if (!entry && (method !== "PUT" || comp)) return failure(404, "BlobNotFound");
    if (comp === "lease") return lease(name, headers);
    const [held, leaseId] = [version ? undefined : service.leases.get(name), headers["x-ms-lease-id"]];
    const reads = method === "GET" || method === "HEAD";
    if (leaseId ? leaseId !== held : held && !reads)
      return failure(412, leaseId ? "LeaseIdMismatchWithBlobOperation" : "LeaseIdMissing");
    if (headers["if-match"] ? headers["if-match"] !== entry?.etag : headers["if-none-match"] && entry)
      return failure(412, "ConditionNotMet");
    if (method === "DELETE") {
      if (entry.hold) return failure(409, "BlobImmutableDueToLegalHold");
      if (version) service.entries.splice(service.entries.indexOf(entry), 1);
      entry.current = false;
      return { status: 202, headers: { "x-ms-delete-type-permanent": String(!service.softDeleteDays) } };
    }
    if (method === "PUT" && !comp) return { status: 201, headers: { etag: put(name, body, given).etag } };
    if (entry.headers[KEY] !== given[KEY] || (!reads && entry.headers[SCOPE] !== given[SCOPE]))
      return failure(
        409,
        `Blob${entry.headers[KEY] || entry.headers[SCOPE] ? "Uses" : "DoesNotUse"}CustomerSpecifiedEncryption`,
      );
    if (comp === "metadata") return { status: 200, headers: { etag: put(name, entry.body, given).etag } };
    const facts = {
      ...entry.headers,
      etag: entry.etag,
      "content-length": entry.body.length,
      "x-ms-version-id": entry.id,
      "x-ms-lease-status": held ? "locked" : "unlocked",
      ...(entry.current && { "x-ms-is-current-version": "true" }),
    };
    return { status: 200, headers: facts, body: entry.body };
  }

  return Object.assign(service, {
    put,
    live,
    serve(request) {
      const reply = answer(request);
      return { ...reply, headers: { ...reply.headers, "x-ms-request-id": "made-up" } };
    },
  });
}
