import { createHash, randomUUID } from "node:crypto";
import crc32c from "crc-32/crc32c.js";
import type { ServiceCall } from "../../cloud/calls.ts";
import { PassingFault } from "../../cloud/faults.ts";
import type { HttpReply } from "../../cloud/http.ts";
import { toUtf8 } from "../../core/bytes.ts";
import { configError, refusal } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { checkSize, MAX_STORED_BYTES } from "../../core/limits.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import type { Route } from "../../core/store.ts";
import { type Client, storageClient } from "./client.ts";
import { SERVICE, strangeReply, unless } from "./errors.ts";
import type { Settings } from "./settings.ts";

/** What the service says of one generation of an object. */
export interface Facts extends Attributes {
  readonly name: string;
  readonly generation: string;
  readonly size?: string;
  readonly contentEncoding?: string;
  readonly updated?: string;
  readonly timeCreated?: string;
  readonly timeDeleted?: string;
  readonly hardDeleteTime?: string;
  readonly kmsKeyName?: string;
  readonly customerEncryption?: { readonly keySha256?: string };
  readonly temporaryHold?: boolean;
  readonly eventBasedHold?: boolean;
  readonly retention?: { readonly retainUntilTime?: string };
  readonly retentionExpirationTime?: string;
}

/** An upload resets those of them that it does not repeat. */
export const ATTRIBUTES = [
  "contentType",
  "cacheControl",
  "contentDisposition",
  "contentLanguage",
  "customTime",
  "storageClass",
  "metadata",
] as const;
export type Attributes = Partial<Record<(typeof ATTRIBUTES)[number], unknown>>;

type Query = {
  prefix: string;
  delimiter?: string;
  versions?: boolean;
  softDeleted?: boolean;
  maxResults?: number;
  pageToken?: string;
};

export interface Stored {
  readonly facts: Facts;
  readonly bytes: Uint8Array;
}

export interface Upload {
  /** The generation that it replaces, or "0" for none. */
  readonly over: string;
  readonly metadata?: Attributes;
  readonly encryptionKey?: Buffer;
  readonly kmsKeyName?: string | undefined;
}

export interface Page {
  readonly items?: readonly Facts[];
  readonly prefixes?: readonly string[];
  readonly nextPageToken?: string;
}

const READ_TRIES = 5;

/** An empty one would name the live object. */
function isGeneration(id: string): boolean {
  return /^[1-9]\d*$/.test(id) && Number.isSafeInteger(Number(id));
}

/** The objects of one bucket. Undefined means that the bucket is there and the object is not. */
export class Objects {
  readonly settings: Settings;
  readonly route: Route | undefined;
  readonly #client: Client;

  constructor(settings: Settings, context: PluginContext) {
    this.settings = settings;
    this.#client = storageClient(settings, context);
    this.route = this.#client.route;
  }

  url(name: string): string {
    return `gs://${this.settings.bucket}/${name}`;
  }

  async *pages(query: Query, call: Call): AsyncIterable<Page> {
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
    const request = { method: "GET", object: name, query: { generation } } as const;
    const facts = await this.#client(request, call, factsIn).catch(unless(404));
    if (facts) return facts;
    // A missing bucket gives the same status, and only then does a listing fail too.
    await this.#page({ prefix: name, maxResults: 1 }, call);
    return undefined;
  }

  /** A bucket without soft delete answers 400. */
  softDeleted({ name, generation }: Facts, call: Call): Promise<Facts | undefined> {
    const request = { method: "GET", object: name, query: { generation, softDeleted: true } } as const;
    return this.#client(request, call, factsIn).catch(unless(400, 404));
  }

  /** The generations that soft delete still keeps. */
  async softDeletedBelow(query: Pick<Query, "prefix" | "delimiter">, call: Call): Promise<Facts[]> {
    const found: Facts[] = [];
    const all = async (): Promise<void> => {
      for await (const { items = [] } of this.pages({ ...query, softDeleted: true }, call)) found.push(...items);
    };
    await all().catch(unless(400));
    return found.filter(({ hardDeleteTime }) => hardDeleteTime);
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
    throw new PassingFault("it was replaced again and again while it was being read", "try again later");
  }

  /** Rejects with status 412 if the live generation is not `over`. */
  write(
    name: string,
    bytes: Uint8Array,
    { over, metadata, encryptionKey, kmsKeyName }: Upload,
    { onUnanswered }: ServiceCall = {},
  ): Promise<Facts> {
    const boundary = randomUUID();
    const opening = (type: unknown): string => `--${boundary}\r\nContent-Type: ${type}\r\n\r\n`;
    // Told the checksum, the service refuses a damaged upload.
    const facts = JSON.stringify({ ...metadata, name, crc32c: checksum(bytes) });
    const body = Buffer.concat([
      toUtf8(
        `${opening("application/json")}${facts}\r\n${opening(metadata?.contentType ?? "application/octet-stream")}`,
      ),
      bytes,
      toUtf8(`\r\n--${boundary}--`),
    ]);
    const query = { uploadType: "multipart", name, ifGenerationMatch: over, kmsKeyName };
    const headers = { "content-type": `multipart/related; boundary=${boundary}`, ...keyHeaders(encryptionKey) };
    return this.#client({ method: "POST", query, headers, body }, { onUnanswered }, factsIn);
  }

  /** Deletes the live object if it has this generation. */
  deleteLive(name: string, generation: string, call: Call): Promise<void> {
    const request = { method: "DELETE", object: name, query: { ifGenerationMatch: generation } } as const;
    return this.#client(request, call, () => {}).catch(unless(404, 412));
  }

  deleteGeneration({ name, generation }: Facts, call: Call): Promise<void> {
    return this.#client({ method: "DELETE", object: name, query: { generation } }, call, () => {}).catch(unless(404));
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

  #page(query: Query, call: Call): Promise<Page> {
    return this.#client({ method: "GET", query }, call, resourceIn);
  }

  async #download(facts: Facts, call: Call, length: number | undefined): Promise<Uint8Array> {
    const { name, generation } = facts;
    const size = Math.min(Number(facts.size), length ?? Number.POSITIVE_INFINITY);
    checkSize("it", size, MAX_STORED_BYTES);
    const encryptionKey = await this.keyOf(facts);
    if (size === 0) return new Uint8Array();
    const headers = { ...keyHeaders(encryptionKey), ...(length !== undefined && { range: `bytes=0-${length - 1}` }) };
    const request = { method: "GET", object: name, query: { alt: "media", generation }, headers, size } as const;
    return this.#client(request, call, (reply) => contents(reply, facts, length));
  }
}

function keyHeaders(key: Buffer | undefined): Record<string, string> {
  if (!key) return {};
  return {
    "x-goog-encryption-algorithm": "AES256",
    "x-goog-encryption-key": key.toString("base64"),
    "x-goog-encryption-key-sha256": createHash("sha256").update(key).digest("base64"),
  };
}

function contents({ body, headers }: HttpReply, facts: Facts, length: number | undefined): Uint8Array {
  if (length !== undefined) return body.subarray(0, length);
  if (headers["content-encoding"] === "gzip") {
    throw refusal(
      "it is stored compressed, and the service does not decompress it",
      "remove no-transform from its Cache-Control",
    );
  }
  // The service unpacks a compressed object for us, and its checksum is that of the packed bytes.
  const claimed = facts.contentEncoding !== "gzip" && /crc32c=([^,\s]+)/.exec(String(headers["x-goog-hash"]))?.[1];
  if (!claimed || claimed === checksum(body)) return body;
  throw new PassingFault(`the download from ${SERVICE} was damaged on its way`, "check the network and the proxy");
}

/** Some other server's answer must not pass for an empty listing. */
function resourceIn({ body }: HttpReply): object {
  const json = decodeJson(body);
  if (!isRecord(json) || !String(json.kind).startsWith("storage#")) throw strangeReply();
  return json;
}

function factsIn(reply: HttpReply): Facts {
  const facts: Partial<Facts> = resourceIn(reply);
  if (!facts.name || typeof facts.generation !== "string" || !isGeneration(facts.generation)) throw strangeReply();
  return facts as Facts;
}

function checksum(bytes: Uint8Array): string {
  const sum = Buffer.alloc(4);
  sum.writeInt32BE(crc32c.buf(bytes));
  return sum.toString("base64");
}
