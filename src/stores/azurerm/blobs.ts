import type {
  BlobGetPropertiesResponse,
  BlobItem,
  BlockBlobClient,
  ContainerListBlobsOptions,
  CpkInfo,
} from "@azure/storage-blob";
import type { ServiceCall } from "../../cloud/calls.ts";
import { hasCode } from "../../core/errors.ts";
import { checkSize, MAX_STORED_BYTES } from "../../core/limits.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { readStream } from "../../core/read-file.ts";
import { type Client, storageClient } from "./client.ts";
import { isRejection, NO_BLOB, strangeReply, unless } from "./errors.ts";
import type { Settings } from "./settings.ts";

export type Facts = BlobGetPropertiesResponse & { readonly etag: string };

/** The live blob, unless a snapshot or a version of it is named. */
export interface Address {
  readonly name: string;
  readonly snapshot?: string;
  readonly versionId?: string;
}

/** One container. Only a missing blob is ever "undefined"; a missing container is an error. */
export class Blobs {
  readonly settings: Settings;
  readonly #client: Client;
  #retention: number | undefined;

  constructor(settings: Settings, context: PluginContext) {
    this.settings = settings;
    this.#client = storageClient(settings, context);
  }

  url(name: string): string {
    return `az://${this.settings.account}/${this.settings.container}/${name}`;
  }

  /** `work` must be safe to repeat. */
  on<T>(
    { name, snapshot, versionId }: Address,
    call: ServiceCall,
    work: (blob: BlockBlobClient) => Promise<T>,
    bytes = 0,
  ): Promise<T> {
    return this.#client(
      call,
      (_account, blobNamed) => {
        const blob = blobNamed(name);
        if (versionId) return work(blob.withVersion(versionId).getBlockBlobClient());
        return work(snapshot ? blob.withSnapshot(snapshot) : blob);
      },
      bytes,
    );
  }

  async *list(query: ContainerListBlobsOptions, call: Call): AsyncIterable<BlobItem> {
    let continuationToken: string | undefined;
    do {
      const page = await this.#client(call, async (account) => {
        const pages = account
          .getContainerClient(this.settings.container)
          .listBlobsFlat(query)
          .byPage({ continuationToken });
        for await (const first of pages) if (first.containerName) return first;
        throw strangeReply();
      });
      yield* page.segment.blobItems;
      continuationToken = page.continuationToken;
    } while (continuationToken);
  }

  /** With `leaseId`, it is rejected unless that is the blob's lease. */
  async facts(address: Address, call: Call, leaseId?: string): Promise<Facts | undefined> {
    const ask = (customerProvidedKey?: CpkInfo): Promise<BlobGetPropertiesResponse> =>
      this.on(address, call, (blob) => blob.getProperties({ customerProvidedKey, conditions: { leaseId } }));
    const facts = await ask(this.settings.customerKey)
      // It may be older than the key.
      .catch((error: unknown) => (isRejection(error, /^BlobDoesNotUseCustomer/) ? ask() : Promise.reject(error)))
      .catch(unless(NO_BLOB));
    if (facts && !facts.etag) throw strangeReply();
    return facts as Facts | undefined;
  }

  /** All of it, unless `length` is given. */
  async read(address: Address, call: Call, length?: number): Promise<{ etag: string; bytes: Uint8Array } | undefined> {
    const facts = await this.facts(address, call);
    if (!facts) return undefined;
    const size = Math.min(facts.contentLength ?? 0, length ?? Number.POSITIVE_INFINITY);
    checkSize("it", size, MAX_STORED_BYTES);
    if (size === 0) return { etag: facts.etag, bytes: new Uint8Array() };
    const download = async (blob: BlockBlobClient): Promise<{ etag: string; bytes: Uint8Array }> => {
      const options = { ...this.encryptionOf(facts), maxRetryRequests: 0 };
      const { etag, readableStreamBody: body } = await blob.download(0, length && size, options);
      if (!etag || !body) throw strangeReply();
      return { etag, bytes: await readStream(body as AsyncIterable<Uint8Array>, MAX_STORED_BYTES) };
    };
    return this.on(address, call, download, size).catch(unless(NO_BLOB));
  }

  /** What a request must repeat to leave a blob's server-side encryption as it is. A new blob gets the configured one. */
  encryptionOf(facts: Facts | undefined): { customerProvidedKey?: CpkInfo; encryptionScope?: string } {
    const { customerKey, scope } = this.settings;
    if (!facts) return { customerProvidedKey: customerKey, encryptionScope: scope };
    return facts.encryptionKeySha256
      ? { customerProvidedKey: customerKey }
      : { encryptionScope: facts.encryptionScope };
  }

  /** For how long soft delete keeps what is overwritten. Undefined if it is off, or if we may not ask. */
  async softDeleteDays(call: Call): Promise<number | undefined> {
    this.#retention ??= await this.#client(call, (account) => account.getProperties()).then(
      ({ deleteRetentionPolicy: policy }) => (policy?.enabled && policy.days) || 0,
      (error: unknown) => (hasCode(error, "service") ? 0 : Promise.reject(error)),
    );
    return this.#retention || undefined;
  }
}
