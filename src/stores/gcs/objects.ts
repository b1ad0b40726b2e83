import { createHash } from "node:crypto";
import type { FileMetadata, GetFilesOptions } from "@google-cloud/storage";
import crc32c from "crc-32/crc32c.js";
import { PassingFault, type ServiceCall } from "../../cloud/calls.ts";
import type { HttpReply } from "../../cloud/http.ts";
import { configError, refusal } from "../../core/errors.ts";
import { checkSize, MAX_STORED_BYTES } from "../../core/limits.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { type Client, storageClient } from "./client.ts";
import { SERVICE, strangeReply, unless } from "./errors.ts";
import type { Settings } from "./settings.ts";

/** What the service says of one generation of an object. */
export type Facts = FileMetadata & { readonly name: string; readonly generation: string };

export interface Stored {
  readonly facts: Facts;
  readonly bytes: Uint8Array;
}

export interface Upload {
  /** The generation that it replaces, or "0" for none. */
  readonly over: string;
  readonly metadata?: FileMetadata;
  readonly encryptionKey?: Buffer;
  readonly kmsKeyName?: string | undefined;
}

export interface Page {
  readonly items?: readonly Facts[];
  readonly prefixes?: readonly string[];
  readonly nextPageToken?: string;
}

const READ_TRIES = 5;

/** The SDK takes any other text for "no generation", which would name the live object. */
export function isGeneration(id: string): boolean {
  return /^[1-9]\d*$/.test(id) && Number.isSafeInteger(Number(id));
}

/** The objects of one bucket. Undefined means that the bucket is there and the object is not. */
export class Objects {
  readonly settings: Settings;
  readonly #client: Client;

  constructor(settings: Settings, context: PluginContext) {
    this.settings = settings;
    this.#client = storageClient(settings, context);
  }

  url(name: string): string {
    return `gs://${this.settings.bucket}/${name}`;
  }

  async *pages(query: GetFilesOptions, call: Call): AsyncIterable<Page> {
    let pageToken: string | undefined;
    do {
      const page = await this.#page({ ...query, pageToken }, call);
      yield page;
      pageToken = page.nextPageToken;
    } while (pageToken);
  }

  /** Newest first. */
  async generations(name: string, call: Call): Promise<Facts[]> {
    const found: Facts[] = [];
    for await (const { items = [] } of this.pages({ prefix: name, delimiter: "/", versions: true }, call))
      found.push(...items.filter((item) => item.name === name));
    const rank = (facts: Facts): number => (facts.timeDeleted ? Number(facts.generation) : Number.MAX_SAFE_INTEGER);
    return found.sort((a, b) => rank(b) - rank(a));
  }

  async facts(name: string, call: Call, generation?: string): Promise<Facts | undefined> {
    if (generation !== undefined && !isGeneration(generation)) return undefined;
    const reply = await this.#client(call, (bucket) => bucket.file(name, { generation }).getMetadata()).catch(
      unless(404),
    );
    if (reply) return checked(reply[0]);
    // A missing bucket gives the same status, and only then does a listing fail too.
    await this.#page({ prefix: name, maxResults: 1 }, call);
    return undefined;
  }

  /** A bucket without soft delete answers 400. */
  async softDeleted({ name, generation }: Facts, call: Call): Promise<FileMetadata | undefined> {
    const reply = await this.#client(call, (bucket) =>
      bucket.file(name, { generation }).getMetadata({ softDeleted: true }),
    ).catch(unless(400, 404));
    return reply?.[0];
  }

  /** The live generation unless one is given, and all of it unless `length` is. */
  async read(
    name: string,
    call: Call,
    part: { generation?: string; length?: number } = {},
  ): Promise<Stored | undefined> {
    // Without versioning, a generation is gone as soon as somebody replaces it.
    for (let tries = 0; tries < READ_TRIES; tries++) {
      const facts = await this.facts(name, call, part.generation);
      if (!facts) return undefined;
      const bytes = await this.#download(facts, call, part.length).catch(unless(404));
      if (bytes) return { facts, bytes };
    }
    throw new PassingFault("it was replaced each time that we began to read it", "try again later");
  }

  /** Rejects with status 412 if the live generation is not `over`. */
  write(
    name: string,
    bytes: Uint8Array,
    { over, metadata, ...keys }: Upload,
    { onUnanswered }: ServiceCall = {},
  ): Promise<Facts> {
    const sum = checksum(bytes);
    return this.#client(
      { onUnanswered },
      async (bucket) => {
        const file = bucket.file(name, keys);
        // The SDK's validation deletes the object after a mismatch. Told the checksum, the service refuses beforehand.
        const safe = { resumable: false, validation: false, metadata: { ...metadata, crc32c: sum } };
        await file.save(bytes, { ...safe, preconditionOpts: { ifGenerationMatch: over } });
        return checked(file.metadata);
      },
      bytes.length,
    );
  }

  /** Deletes the live object if it has this generation. */
  async deleteLive(name: string, generation: string, call: Call): Promise<void> {
    await this.#client(call, (bucket) => bucket.file(name).delete({ ifGenerationMatch: generation })).catch(
      unless(404, 412),
    );
  }

  async deleteGeneration({ name, generation }: Facts, call: Call): Promise<void> {
    await this.#client(call, (bucket) => bucket.file(name, { generation }).delete()).catch(unless(404));
  }

  /** The customer-supplied key that this generation is under, if it is under one. */
  async keyOf({ customerEncryption }: Facts): Promise<Buffer | undefined> {
    if (!customerEncryption) return undefined;
    const key = await this.settings.customerKey?.();
    if (key && createHash("sha256").update(key).digest("base64") === customerEncryption.keySha256) return key;
    throw configError(
      `${SERVICE} keeps it under ${key ? "another" : "a"} customer-supplied key`,
      "give that key in GOOGLE_ENCRYPTION_KEY, or with --backend-config encryption_key=FILE",
    );
  }

  async #page(query: GetFilesOptions, call: Call): Promise<Page> {
    const [, , page] = await this.#client(call, (bucket) => bucket.getFiles({ ...query, autoPaginate: false }));
    return page as Page;
  }

  async #download(facts: Facts, call: Call, length: number | undefined): Promise<Uint8Array> {
    const { name, generation } = facts;
    const size = Math.min(Number(facts.size), length ?? Number.POSITIVE_INFINITY);
    checkSize("it", size, MAX_STORED_BYTES);
    const encryptionKey = await this.keyOf(facts);
    if (size === 0) return new Uint8Array();
    const headers = length === undefined ? {} : { range: `bytes=0-${length - 1}` };
    return this.#client(
      call,
      async (bucket) => {
        const request = { uri: "", qs: { alt: "media", generation }, headers: { ...headers } };
        const [, reply] = await bucket.file(name, { encryptionKey }).request(request);
        return contents(reply as unknown as HttpReply, facts, length);
      },
      size,
    );
  }
}

function contents({ body, headers }: HttpReply, facts: Facts, length: number | undefined): Uint8Array {
  if (length !== undefined) return body.subarray(0, length);
  if (headers["content-encoding"] === "gzip") {
    throw refusal("it is stored compressed, and served so", "remove no-transform from its Cache-Control");
  }
  // The service unpacks a compressed object for us, and its checksum is that of the packed bytes.
  const claimed = facts.contentEncoding !== "gzip" && /crc32c=([^,\s]+)/.exec(String(headers["x-goog-hash"]))?.[1];
  if (!claimed || claimed === checksum(body)) return body;
  throw new PassingFault(`the download from ${SERVICE} was damaged on its way`, "check the network and the proxy");
}

function checked(facts: FileMetadata): Facts {
  if (!facts.name || typeof facts.generation !== "string" || !isGeneration(facts.generation)) throw strangeReply();
  return facts as Facts;
}

function checksum(bytes: Uint8Array): string {
  const sum = Buffer.alloc(4);
  sum.writeInt32BE(crc32c.buf(bytes));
  return sum.toString("base64");
}
