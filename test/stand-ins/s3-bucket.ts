import { createHash, randomUUID } from "node:crypto";

const KEPT = /^(content-(type|language|disposition)|cache-control|x-amz-(meta-|server-side|storage-class|object-lock))/;
const CUSTOMER_KEY = "x-amz-server-side-encryption-customer-key";
const GRANTS = { "full-control": "FULL_CONTROL", read: "READ", "read-acp": "READ_ACP", "write-acp": "WRITE_ACP" };
const hash = (algorithm, bytes, encoding) => createHash(algorithm).update(bytes).digest(encoding);

/**
 * One bucket, after the S3 API reference. `objects` maps a key to its versions, newest first; one without `body` is a
 * delete marker, and `headers` are those that it was written with. To be set by a test: `versioned`, `pageSize`,
 * `hidesRetention`, and `conditions`, which is "heeded", "ignored", "refused" (501), "broken" (If-Match always fails) or
 * "unquoted" (it holds only without quotes). `allows` is the policy: it is asked about each request, and what is missing
 * is denied to a caller who may not list it.
 */
export function newBucket() {
  const bucket = { objects: new Map(), versioned: true, pageSize: 1000, conditions: "heeded", allows: () => true };
  const versions = (key) => bucket.objects.get(key) ?? [];
  const current = (key) => (versions(key)[0]?.body ? versions(key)[0] : undefined);
  const keys = (prefix) => [...bucket.objects.keys()].filter((key) => key.startsWith(prefix ?? "")).sort();

  function put(key, content, headers = {}) {
    const body = content === undefined ? undefined : Buffer.from(content);
    const id = bucket.versioned ? randomUUID() : "null";
    const version = { id, body, headers, etag: body && `"${hash("md5", body, "hex")}"`, time: new Date() };
    bucket.objects.set(key, [version, ...versions(key).filter((other) => other.id !== id)]);
    return version;
  }

  function unmet(key, { "if-match": match, "if-none-match": none }) {
    if ((!match && !none) || bucket.conditions === "ignored") return undefined;
    if (bucket.conditions === "refused") return [501, "NotImplemented"];
    if (match && !current(key)) return [404, "NoSuchKey"];
    const etag = bucket.conditions === "unquoted" ? current(key)?.etag.slice(1, -1) : current(key)?.etag;
    const holds = none ? !current(key) : match === etag && bucket.conditions !== "broken";
    return holds ? undefined : [412, "PreconditionFailed"];
  }

  function page(entries, query) {
    const shown = entries.slice(0, Math.min(bucket.pageSize, query["max-keys"] ?? 1000));
    return { shown, last: shown.at(-1), IsTruncated: shown.length < entries.length };
  }

  function list(query) {
    const after = query["continuation-token"] ?? "";
    const { shown, last, IsTruncated } = page(
      keys(query.prefix).filter((key) => key > after && current(key)),
      query,
    );
    const Contents = shown.map((Key) => ({ Key, Size: current(Key).body.length }));
    return [
      200,
      { ListBucketResult: { Contents, IsTruncated, NextContinuationToken: IsTruncated ? last : undefined } },
    ];
  }

  function listVersions(query) {
    const all = keys(query.prefix).flatMap((key) => versions(key).map((version, i) => ({ key, i, ...version })));
    const after = all.findIndex(({ key, id }) => key === query["key-marker"] && id === query["version-id-marker"]);
    const { shown, last, IsTruncated } = page(all.slice(after + 1), query);
    const entry = ({ key, id, i, time }) => ({
      Key: key,
      VersionId: id,
      IsLatest: !i,
      LastModified: time.toISOString(),
    });
    const result = {
      Version: shown.filter(({ body }) => body).map(entry),
      DeleteMarker: shown.filter(({ body }) => !body).map(entry),
      IsTruncated,
      ...(IsTruncated && { NextKeyMarker: last.key, NextVersionIdMarker: last.id }),
    };
    return [200, { ListVersionsResult: result }];
  }

  function read(key, query, headers) {
    const found = query.versionId ? versions(key).find(({ id }) => id === query.versionId) : current(key);
    if (!found) return [404, query.versionId ? "NoSuchVersion" : "NoSuchKey"];
    if (!found.body) return [405, "MethodNotAllowed"];
    if ("tagging" in query) {
      const Tag = [...new URLSearchParams(found.headers["x-amz-tagging"])].map(([Key, Value]) => ({ Key, Value }));
      return [200, { Tagging: { TagSet: { Tag } } }];
    }
    if ("acl" in query) return [200, { AccessControlPolicy: policy(found.headers) }];
    if (!headers[CUSTOMER_KEY] !== !found.headers[CUSTOMER_KEY]) return [400, "InvalidRequest"];
    if (headers[CUSTOMER_KEY] !== found.headers[CUSTOMER_KEY]) return [403, "AccessDenied"];

    const shown = ([name]) =>
      (KEPT.test(name) || name === "x-amz-replication-status") &&
      name !== CUSTOMER_KEY &&
      !(bucket.hidesRetention && /-lock/.test(name));
    const reply = { ...Object.fromEntries(Object.entries(found.headers).filter(shown)), etag: found.etag };
    if (found.id !== "null") reply["x-amz-version-id"] = found.id;
    reply["last-modified"] = found.time.toUTCString();
    const end = /^bytes=0-(\d+)$/.exec(headers.range ?? "")?.[1];
    if (end) return found.body.length ? [206, found.body.subarray(0, Number(end) + 1), reply] : [416, "InvalidRange"];
    const sum = headers["x-amz-checksum-mode"] && found.headers["x-amz-checksum-sha256"];
    return [200, found.body, { ...reply, ...(sum && { "x-amz-checksum-sha256": sum }) }];
  }

  function remove(key, { versionId }) {
    const { headers = {} } = versions(key).find(({ id }) => id === versionId) ?? {};
    const until = new Date(headers["x-amz-object-lock-retain-until-date"]);
    if (headers["x-amz-object-lock-legal-hold"] === "ON" || until > new Date()) {
      return [403, "AccessDenied", {}, "Access Denied because object protected by object lock."];
    }
    if (!versionId) put(key, undefined);
    else
      bucket.objects.set(
        key,
        versions(key).filter(({ id }) => id !== versionId),
      );
    return [204];
  }

  /** Gives the status, then an error's name, bytes or what becomes XML, then headers. */
  function serve(asked) {
    const reply = bucket.allows(asked) ? answer(asked) : undefined;
    const mayList = () => bucket.allows({ step: "GET list", query: { prefix: asked.key }, headers: {} });
    const isHidden = reply?.[0] === 404 && asked.method !== "DELETE" && !mayList();
    return reply && !isHidden ? reply : [403, "AccessDenied"];
  }

  function answer({ method, key, query, headers, body }) {
    if (!key) return "versions" in query ? listVersions(query) : list(query);
    if (method === "DELETE") return unmet(key, headers) ?? remove(key, query);
    if (method !== "PUT") return read(key, query, headers);
    const sums = { sha256: headers["x-amz-checksum-sha256"], md5: headers["content-md5"] };
    if (Object.entries(sums).some(([name, sum]) => sum && sum !== hash(name, body, "base64")))
      return [400, "BadDigest"];
    return unmet(key, headers) ?? [200, undefined, { etag: put(key, body, headers).etag }];
  }

  return Object.assign(bucket, { put, current, serve });
}

function policy(headers) {
  const granted = Object.entries(GRANTS).flatMap(([name, Permission]) =>
    Array.from((headers[`x-amz-grant-${name}`] ?? "").matchAll(/(id|uri)="([^"]+)"/g), ([, kind, who]) => ({
      Grantee: { [kind.toUpperCase()]: who },
      Permission,
    })),
  );
  const Grant = granted.length > 0 ? granted : [{ Grantee: { ID: "owner" }, Permission: "FULL_CONTROL" }];
  return { Owner: { ID: "owner" }, AccessControlList: { Grant } };
}
