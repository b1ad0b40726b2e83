import type { ListObjectVersionsOutput, S3 } from "@aws-sdk/client-s3";
import type { Action } from "../../cloud/aws/errors.ts";
import { PassingFault, serviceError } from "../../cloud/faults.ts";
import { memo } from "../../core/memo.ts";
import type { Call } from "../../core/plugins.ts";
import type { ListCall, Listed } from "../../core/store.ts";
import { archiveOf, UNLISTED_COPIES } from "../archive.ts";
import type { Bucket, Workspaces } from "./bucket.ts";
import { isRefusal, Refusal, tolerate } from "./refusals.ts";

/** Each object under a prefix, once. */
export async function* listObjects(bucket: Bucket, prefix: string, call: ListCall): AsyncGenerator<Listed> {
  const seen = new Set<string>();
  let ContinuationToken: string | undefined;
  do {
    const page = await listPage(bucket, "s3:ListBucket", prefix, call, (s3, Prefix, options) =>
      s3.listObjectsV2({ Bucket: bucket.name, Prefix, ContinuationToken }, options),
    );
    for (const { Key: name = "", Size: size } of below(prefix, page.Contents)) {
      if (call.deleted) seen.add(name);
      yield { name, size };
    }
    if (page.IsTruncated && [undefined, "", ContinuationToken].includes(page.NextContinuationToken)) throw cutShort();
    ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
  } while (ContinuationToken);

  if (!call.deleted) return;
  for await (const page of versionPages(bucket, prefix, call)) {
    for (const { Key: name = "" } of page.Versions ?? []) {
      if (!seen.has(name)) yield { name };
      seen.add(name);
    }
  }
}

/** What lies in the folder of workspaces. It holds those of every root module in the bucket, so a round asks once. */
export function workspacesIn(bucket: Bucket, folder: string, call: ListCall): Promise<Workspaces> {
  const asked = call.round ? memo(bucket.learnt.workspaces, call.round, () => new Map()) : new Map();
  return memo(asked, folder, async () => {
    const workspaces: Workspaces = new Map();
    for await (const listed of listObjects(bucket, folder, call)) {
      const state = archiveOf(listed.name) ?? listed.name;
      const [workspace] = state.slice(folder.length).split("/");
      if (!workspace) continue;
      const states = memo(workspaces, workspace, () => new Map<string, Listed[]>());
      memo(states, state, () => []).push(listed);
    }
    return workspaces;
  });
}

/** One state and its archive copies. OpenTofu never lists this prefix, so its role may not be allowed to. */
export async function* withCopies(bucket: Bucket, key: string, call: ListCall): AsyncGenerator<Listed> {
  const found: Listed[] = [];
  try {
    for await (const listed of listObjects(bucket, key, call)) {
      if (listed.name === key || archiveOf(listed.name) === key) found.push(listed);
    }
  } catch (error) {
    if (call.deleted || !isRefusal(error, "denied")) throw error;
    bucket.unlisted.add(key);
    call.onGap?.({ location: bucket.label(key), reason: UNLISTED_COPIES });
    // To such a role, S3 may also deny what is not there. Listing it lets its reader report that, and the rest go on.
    const head = await bucket
      .head(key, call)
      .catch((error: unknown) => tolerate("denied")(error) ?? { ContentLength: undefined });
    if (head) yield { name: key, size: head.ContentLength };
    return;
  }
  yield* found;
}

/** By key, and within a key newest first. No page at all from a service that has no versioning. */
export async function* versionPages(
  bucket: Bucket,
  prefix: string,
  call: Call,
): AsyncGenerator<ListObjectVersionsOutput> {
  let after: { KeyMarker?: string; VersionIdMarker?: string } = {};
  for (;;) {
    const page = await listPage(bucket, "s3:ListBucketVersions", prefix, call, (s3, Prefix, options) =>
      s3.listObjectVersions({ Bucket: bucket.name, Prefix, ...after }, options),
    ).catch(after.KeyMarker ? undefined : tolerate("unsupported"));
    if (page)
      yield { ...page, Versions: below(prefix, page.Versions), DeleteMarkers: below(prefix, page.DeleteMarkers) };
    if (!page?.IsTruncated) return;
    const { NextKeyMarker: KeyMarker, NextVersionIdMarker: VersionIdMarker } = page;
    if (!KeyMarker || (KeyMarker === after.KeyMarker && VersionIdMarker === after.VersionIdMarker)) throw cutShort();
    after = { KeyMarker, VersionIdMarker };
  }
}

/** One page. A directory bucket takes only a prefix that ends in a slash, so there the page is of the whole folder. */
async function listPage<Page extends { IsTruncated?: boolean | undefined }>(
  bucket: Bucket,
  permission: string,
  prefix: string,
  call: Call,
  request: (s3: S3, prefix: string, options: { abortSignal: AbortSignal }) => Promise<Page>,
): Promise<Page> {
  const folder = prefix.replace(/[^/]+$/, "");
  const explain: Action["explain"] = (name, status) =>
    name === "InvalidRequest" && status === 400
      ? new Refusal("prefix", "S3 refused the listing", "check the bucket's type")
      : undefined;
  const page = (asked: string): Promise<Page> =>
    bucket.send(permission, asked, call, (s3, options) => whole(request(s3, asked, options)), { explain });
  if (bucket.learnt.listsFoldersOnly || folder === prefix) return page(folder);
  const first = await page(prefix).catch(tolerate("prefix"));
  if (first) return first;
  const second = await page(folder);
  bucket.learnt.listsFoldersOnly = true;
  return second;
}

function below<Item extends { Key?: string | undefined }>(prefix: string, items: readonly Item[] = []): Item[] {
  return items.filter(({ Key = "" }) => Key.startsWith(prefix));
}

/** S3 may send broken XML with status 200, and the SDK takes an empty body or a web page for a listing of nothing. */
async function whole<Page extends { IsTruncated?: boolean | undefined }>(listing: Promise<Page>): Promise<Page> {
  const page = await listing.catch((error: { $metadata?: { httpStatusCode?: number } }) =>
    error.$metadata?.httpStatusCode === 200 ? undefined : Promise.reject(error),
  );
  if (page?.IsTruncated !== undefined) return page;
  throw new PassingFault("the reply is not a complete S3 listing", "try again, and check the endpoint and the proxy");
}

function cutShort(): Error {
  return serviceError("S3 cut a listing short, and did not say where it goes on", "name a narrower prefix");
}
