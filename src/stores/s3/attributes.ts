import type { GetObjectAclOutput, GetObjectTaggingOutput, HeadObjectOutput, ObjectCannedACL } from "@aws-sdk/client-s3";
import type { Call } from "../../core/plugins.ts";
import { archiveOf } from "../archive.ts";
import type { Bucket, PutOptions } from "./bucket.ts";
import { newestVersion } from "./history.ts";
import { isRefusal, tolerate } from "./refusals.ts";
import type { Tags } from "./settings.ts";

// A PUT replaces all that is attached to an object. What the block names is set, and the rest is carried over.

const JSON_TYPE = "application/json";
/** An object written in one of these cannot be read until it is restored. */
const ARCHIVAL = /^(GLACIER|DEEP_ARCHIVE)$/;
const GRANTS = {
  GrantFullControl: "FULL_CONTROL",
  GrantRead: "READ",
  GrantReadACP: "READ_ACP",
  GrantWriteACP: "WRITE_ACP",
} as const;

const NOT_SET = "its tags and ACL were not carried over, since S3 refused a write that sets them";
const NO_SSE = "S3 refused a write that asks for AES256, so the bucket's default encryption applies";

/** One way to write an object, and what the user is told if it comes to that. */
export interface Choice {
  readonly options: PutOptions;
  readonly notes: readonly string[];
}

/** What we carry over and OpenTofu does not may be more than the role or the bucket allows. So there are choices. */
export async function firstAccepted(
  choices: readonly Choice[],
  notes: Set<string>,
  write: (options: PutOptions) => Promise<void>,
): Promise<PutOptions> {
  let refusal: unknown;
  for (const choice of choices) {
    try {
      await write(choice.options);
      for (const note of choice.notes) notes.add(note);
      return choice.options;
    } catch (error) {
      tolerate("denied", "unsupported")(error);
      refusal = error;
    }
  }
  throw refusal;
}

/** What a HEAD does not tell of an object. Either is missing where S3 would not say. */
export interface Attached {
  readonly tagging: GetObjectTaggingOutput | undefined;
  readonly policy: GetObjectAclOutput | undefined;
}

/** What cannot be read is added to `notes`. */
export async function attachedTo(bucket: Bucket, Key: string, notes: Set<string>): Promise<Attached> {
  const { acl } = bucket.settings;
  function ask<T>(
    what: string,
    permission: string,
    send: Parameters<typeof bucket.send<T>>[3],
  ): Promise<T | undefined> {
    return bucket.send(permission, Key, {}, send).catch((error: unknown) => {
      if (isRefusal(error, "denied")) notes.add(`${what} not carried over, for lack of ${permission}`);
      return tolerate("denied", "unsupported", "absent")(error);
    });
  }
  const object = { Bucket: bucket.name, Key };
  const [tagging, policy] = await Promise.all([
    ask("any tags beyond state_tags were", "s3:GetObjectTagging", (s3, options) =>
      s3.getObjectTagging(object, options),
    ),
    acl ? undefined : ask("any ACL was", "s3:GetObjectAcl", (s3, options) => s3.getObjectAcl(object, options)),
  ]);
  return { tagging, policy };
}

/** For the object that takes the place of `old`. What cannot be carried over is added to `notes`. */
export async function stateAttributes(
  bucket: Bucket,
  Key: string,
  old: (HeadObjectOutput & Partial<Attached>) | undefined,
  notes: Set<string>,
): Promise<Choice[]> {
  const { stateTags } = bucket.settings;
  if (!old) return fresh(bucket, await modelOf(bucket, archiveOf(Key) ?? Key, {}), stateTags);

  const { tagging, policy } = old;
  const tags = Object.fromEntries((tagging?.TagSet ?? []).map(({ Key, Value }) => [Key, Value ?? ""]));
  const { ContentType = JSON_TYPE, CacheControl, ContentDisposition, ContentLanguage, Metadata } = old;
  const isArchival = ARCHIVAL.test(old.StorageClass ?? "");
  if (isArchival)
    notes.add(
      `its storage class ${old.StorageClass} was not carried over, because the state could not be read in that class`,
    );
  const StorageClass = isArchival ? undefined : old.StorageClass;
  const content = { ContentType, CacheControl, ContentDisposition, ContentLanguage, Metadata, StorageClass };
  const granted = policy ? grants(policy) : {};
  const all = fresh(bucket, old, { ...tags, ...stateTags }, { ...content, ...granted });
  if (Object.keys(granted).length === 0 && Object.keys(tags).every((name) => Object.hasOwn(stateTags, name)))
    return all;
  return [...all, ...fresh(bucket, old, stateTags, content, [NOT_SET])];
}

/** A lock is stored as its state is: bucket policies ask for that, and OpenTofu reads both with one customer key. */
export async function lockAttributes(bucket: Bucket, state: string, call: Call): Promise<Choice[]> {
  const { encrypt, lockTags } = bucket.settings;
  return fresh(bucket, encrypt ? undefined : await modelOf(bucket, state, call), lockTags);
}

/** The state, or its last version if it has been deleted. */
async function modelOf(bucket: Bucket, state: string, call: Call): Promise<HeadObjectOutput | undefined> {
  const head = await bucket.head(state, call).catch(tolerate("denied"));
  if (head) return head;
  const last = await newestVersion(bucket, state, call).catch(tolerate("denied"));
  return last && bucket.head(state, call, last.id).catch(tolerate("denied", "customer-key"));
}

function fresh(
  bucket: Bucket,
  model: HeadObjectOutput | undefined,
  tags: Tags,
  more: PutOptions = {},
  notes: string[] = [],
): Choice[] {
  const pairs = Object.entries(tags).map((pair) => pair.map(encodeURIComponent).join("="));
  const options = {
    ContentType: JSON_TYPE,
    ACL: bucket.settings.acl as ObjectCannedACL | undefined,
    Tagging: pairs.join("&") || undefined,
    ...encryption(bucket, model),
    ...more,
  };
  if (bucket.settings.encrypt !== undefined || model?.ServerSideEncryption !== "AES256") return [{ options, notes }];
  // A URL does not tell whether `encrypt` or the bucket's default chose AES256. Policies demand the header, or forbid it.
  return [
    { options: { ...options, ServerSideEncryption: "AES256" }, notes },
    { options, notes: [...notes, NO_SSE] },
  ];
}

/** A key that the block names comes first, then the model's. A bare `encrypt` never weakens what is there. */
function encryption(bucket: Bucket, model: HeadObjectOutput = {}): PutOptions {
  const { encrypt, kmsKey, customerKey } = bucket.settings;
  const { ServerSideEncryption: kind, SSEKMSKeyId, BucketKeyEnabled } = model;
  const kms = kind?.startsWith("aws:kms") ? { ServerSideEncryption: kind, SSEKMSKeyId, BucketKeyEnabled } : undefined;
  if (encrypt && kmsKey) return { ServerSideEncryption: "aws:kms", ...kms, SSEKMSKeyId: kmsKey };
  if (customerKey && (encrypt || model.SSECustomerAlgorithm)) return bucket.customerKey();
  return kms ?? (encrypt ? { ServerSideEncryption: "AES256" } : {});
}

/** Nothing for the default ACL, since a bucket that has ACLs switched off refuses even that one. */
function grants({ Owner, Grants = [] }: GetObjectAclOutput): PutOptions {
  const named = Grants.filter(({ Grantee }) => Grantee?.ID || Grantee?.URI);
  if (named.every(({ Grantee }) => !Grantee?.URI && Grantee?.ID === Owner?.ID)) return {};
  const header = (permission: string): string =>
    named
      .filter(({ Permission }) => Permission === permission)
      .map(({ Grantee }) => (Grantee?.URI ? `uri="${Grantee.URI}"` : `id="${Grantee?.ID}"`))
      .join(", ");
  return Object.fromEntries(
    Object.entries(GRANTS).map(([name, permission]) => [name, header(permission) || undefined]),
  );
}
