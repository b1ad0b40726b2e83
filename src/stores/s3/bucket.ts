import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import type { GetObjectOutput, HeadObjectOutput, PutObjectRequest, S3 } from "@aws-sdk/client-s3";
import { type AwsRequest, awsClient } from "../../cloud/aws/client.ts";
import type { Action } from "../../cloud/aws/errors.ts";
import type { ServiceCall } from "../../cloud/calls.ts";
import { networkFault, PassingFault } from "../../cloud/faults.ts";
import { hasCode } from "../../core/errors.ts";
import { checkSize, MAX_STORED_BYTES } from "../../core/limits.ts";
import { importOptional } from "../../core/optional.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { readStream } from "../../core/read-file.ts";
import type { Listed } from "../../core/store.ts";
import { absent, customerKeyRefusal, explainS3, isRefusal, tolerate } from "./refusals.ts";
import type { S3Settings } from "./settings.ts";

const BAD_READ = /^(InvalidRequest|InvalidArgument|BadRequest|Unknown)/;

export type PutOptions = Omit<PutObjectRequest, "Bucket" | "Key" | "Body">;
type CustomerKey = Pick<PutOptions, "SSECustomerAlgorithm" | "SSECustomerKey">;
type Send<T> = (s3: S3, options: { abortSignal: AbortSignal }) => Promise<T>;

export interface Download {
  readonly bytes: Uint8Array;
  readonly etag: string | undefined;
}

/** What a run has learnt of a bucket. All root modules that reach it in the same way, as the same caller, share it. */
interface Learnt {
  /** Whether it heeds If-None-Match. Unknown until the first lock. */
  exclusive?: boolean;
  listsFoldersOnly?: boolean;
  /** For each round of listings, the workspaces by their folder. */
  readonly workspaces: WeakMap<object, Map<string, Promise<Workspaces>>>;
}

/** By workspace and then by a state's key: that state and its archive copies. */
export type Workspaces = Map<string, Map<string, Listed[]>>;

/** Single objects in one bucket. */
export class Bucket {
  readonly settings: S3Settings;
  readonly name: string;
  /** The states whose archive copies the caller was not allowed to list. */
  readonly unlisted = new Set<string>();
  /** For each state that has been read: whether S3 copies it to another bucket. */
  readonly replicated = new Map<string, boolean>();
  readonly learnt: Learnt;
  readonly #request: AwsRequest<S3>;

  constructor(settings: S3Settings, context: PluginContext) {
    this.settings = settings;
    this.name = settings.bucket;
    const route = JSON.stringify([settings.bucket, settings.endpoint, settings.pathStyle, settings.aws]);
    this.learnt = context.shared(`s3 bucket ${route}`, () => ({ workspaces: new WeakMap() }));
    this.#request = awsClient(context, settings.aws, {
      name: "S3",
      id: "S3",
      endpoint: settings.endpoint,
      variant: settings.pathStyle,
      async connect(config) {
        const { S3 } = await importOptional("@aws-sdk/client-s3", () => import("@aws-sdk/client-s3"));
        return new S3({
          ...config,
          forcePathStyle: settings.pathStyle,
          // The SDK's own checksums upset many compatible services, so each request says what it wants.
          requestChecksumCalculation: "WHEN_REQUIRED",
          responseChecksumValidation: "WHEN_REQUIRED",
          expectContinueHeader: false,
        });
      },
    });
  }

  label(key: string): string {
    return `s3://${this.name}/${key}`;
  }

  send<T>(permission: string, key: string, call: ServiceCall, send: Send<T>, more: Partial<Action> = {}): Promise<T> {
    const explain: Action["explain"] = (name, status) =>
      explainS3(this.name, name, status) ?? more.explain?.(name, status);
    return this.#request({ ...more, permission, resource: this.label(key), place: this.name, explain }, call, send);
  }

  /** Undefined only when S3 says that the bucket is there and the object is not. */
  async get(Key: string, call: Call, part: { version?: string; length?: number } = {}): Promise<Download | undefined> {
    const { version: VersionId, length } = part;
    const extent = length
      ? { Range: `bytes=0-${length - 1}` }
      : { ChecksumMode: this.settings.checksums ? ("ENABLED" as const) : undefined };
    const explain: Action["explain"] = (name, status) => {
      // This is how a delete marker answers.
      if (VersionId && status === 405) return absent();
      return status === 400 && BAD_READ.test(name) ? customerKeyRefusal() : undefined;
    };
    let size = 0;
    const download = (customer: CustomerKey): Promise<Download> =>
      this.send(
        VersionId ? "s3:GetObjectVersion" : "s3:GetObject",
        Key,
        call,
        async (s3, options) => {
          const reply = await s3.getObject({ Bucket: this.name, Key, VersionId, ...extent, ...customer }, options);
          size = reply.ContentLength ?? 0;
          if (!VersionId) this.replicated.set(Key, isReplicated(reply));
          return receive(reply);
        },
        { explain, bytes: () => size },
      );
    return this.#withEitherKey(download).catch((error: unknown) =>
      isRefusal(error, "empty") ? { bytes: new Uint8Array(), etag: undefined } : tolerate("absent")(error),
    );
  }

  /** The reply has no body, so a missing bucket looks like a missing object here. Never decide "no state" by this. */
  head(Key: string, call: Call, VersionId?: string): Promise<HeadObjectOutput | undefined> {
    const explain: Action["explain"] = (_, status) =>
      status === 404 ? absent() : status === 400 ? customerKeyRefusal() : undefined;
    return this.#withEitherKey((customer) =>
      this.send(
        VersionId ? "s3:GetObjectVersion" : "s3:GetObject",
        Key,
        call,
        (s3, options) => s3.headObject({ Bucket: this.name, Key, VersionId, ...customer }, options),
        { explain },
      ),
    ).catch(async (error: unknown) => {
      // An expired session is a bare 400 too. Only a reply with a body tells which it is.
      if (isRefusal(error, "customer-key")) await this.get(Key, call, { version: VersionId, length: 1 });
      return tolerate("absent")(error);
    });
  }

  /** It takes no signal: a write that was begun is seen through. */
  async put(Key: string, Body: Uint8Array, given: PutOptions, { onUnanswered }: ServiceCall = {}): Promise<void> {
    const sum = (algorithm: string): string => createHash(algorithm).update(Body).digest("base64");
    // A bucket with object lock demands one or the other.
    const checksum = this.settings.checksums
      ? { ChecksumAlgorithm: "SHA256" as const, ChecksumSHA256: sum("sha256") }
      : { ContentMD5: sum("md5") };
    const permissions = [
      "s3:PutObject",
      given.Tagging && "s3:PutObjectTagging",
      Object.entries(given).some(([name, value]) => /^(ACL|Grant)/.test(name) && value) && "s3:PutObjectAcl",
      given.SSEKMSKeyId && "kms:GenerateDataKey",
    ];
    await this.send(
      permissions.filter(Boolean).join(" and "),
      Key,
      { onUnanswered },
      (s3, options) => s3.putObject({ Bucket: this.name, Key, Body, ...checksum, ...given }, options),
      { bytes: () => Body.length },
    );
  }

  /** The headers for SSE-C, if there is a key. */
  customerKey(): CustomerKey {
    const { customerKey } = this.settings;
    return customerKey ? { SSECustomerAlgorithm: "AES256", SSECustomerKey: customerKey } : {};
  }

  /** Versions may date from before the customer key, or after it, and S3 insists on being told which. */
  async #withEitherKey<T>(read: (customer: CustomerKey) => Promise<T>): Promise<T> {
    if (!this.settings.customerKey) return read({});
    const [first, second] = this.settings.encrypt ? [this.customerKey(), {}] : [{}, this.customerKey()];
    return read(first).catch((error: unknown) => tolerate("customer-key")(error) ?? read(second));
  }
}

/** "REPLICA" marks the copy itself. */
export function isReplicated({ ReplicationStatus: status }: Pick<HeadObjectOutput, "ReplicationStatus">): boolean {
  return status !== undefined && status !== "REPLICA";
}

async function receive({ Body, ContentLength = 0, ETag }: GetObjectOutput): Promise<Download> {
  const body = Body as Readable;
  try {
    checkSize("the object", ContentLength, MAX_STORED_BYTES);
    const { buffer, byteOffset, length } = await readStream(body, MAX_STORED_BYTES);
    return { bytes: Buffer.from(buffer, byteOffset, length), etag: ETag };
  } catch (error) {
    body.destroy();
    if (hasCode(error, "limit")) throw error;
    const hint = "try again; if the service gets checksums wrong, set skip_s3_checksum";
    throw networkFault("S3", error) ?? new PassingFault("the download from S3 was damaged", hint);
  }
}
