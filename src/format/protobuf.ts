import { PbfReader } from "pbf";
import { fromUtf8 } from "../core/bytes.ts";
import { TofucryptError } from "../core/errors.ts";
import { checkCount, checkSize, MAX_ENTRIES, MAX_FIELD_BYTES } from "../core/limits.ts";
import { memo } from "../core/memo.ts";

const [VARINT, BYTES] = [0, 2];
const EMPTY = new Uint8Array();

/** One level of a protobuf message in a plan. Its parts are views of the bytes. */
export class Message {
  readonly #numbers = new Map<number, number>();
  readonly #parts = new Map<number, Uint8Array[]>();

  constructor(bytes: Uint8Array) {
    if (bytes.length === 0) return;
    const reader = new PbfReader(bytes);
    let count = 0;
    try {
      reader.readFields((field) => {
        checkCount("entries", ++count, MAX_ENTRIES);
        if (reader.type === VARINT) this.#numbers.set(field, reader.readVarint());
        else if (reader.type === BYTES) memo(this.#parts, field, () => []).push(reader.readBytes());
      }, undefined);
    } catch (error) {
      throw error instanceof TofucryptError ? error : notProtobuf();
    }
    if (reader.pos !== bytes.length) throw notProtobuf();
  }

  number(field: number): number {
    return this.#numbers.get(field) ?? 0;
  }

  has(field: number): boolean {
    return this.#parts.has(field);
  }

  all(field: number): readonly Uint8Array[] {
    return this.#parts.get(field) ?? [];
  }

  bytes(field: number): Uint8Array {
    return this.all(field).at(-1) ?? EMPTY;
  }

  text(field: number): string {
    checkSize("a name in it", this.bytes(field).length, MAX_FIELD_BYTES);
    return fromUtf8(this.bytes(field));
  }

  message(field: number): Message {
    return new Message(this.bytes(field));
  }

  /** Each message of a repeated field, read when it is reached. */
  *messages(field: number): Generator<Message> {
    for (const bytes of this.all(field)) yield new Message(bytes);
  }

  /** A map field from names to messages. */
  *entries(field: number): Generator<[string, Message]> {
    for (const entry of this.messages(field)) yield [entry.text(1), entry.message(2)];
  }
}

export function damagedPlan(reason: string): TofucryptError {
  return new TofucryptError("malformed", `damaged plan: ${reason}`, { hint: "fetch it again, or plan again" });
}

function notProtobuf(): TofucryptError {
  return damagedPlan("an entry of it is not valid protobuf");
}
