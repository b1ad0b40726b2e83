/** Reads a stream in pieces of the caller's choosing, and holds no more of it than was asked for. */
export class ByteReader {
  readonly #source: AsyncIterator<Uint8Array>;
  #held: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Uint8Array>) {
    this.#source = source[Symbol.asyncIterator]();
  }

  /** The next bytes, which stay unread. Fewer than `length` only where the stream ends. */
  async peek(length: number): Promise<Buffer> {
    const chunks: Uint8Array[] = [this.#held];
    for (let size = this.#held.length; size < length; ) {
      const { done, value } = await this.#source.next();
      if (done) break;
      chunks.push(value);
      size += value.length;
    }
    if (chunks.length > 1) this.#held = Buffer.concat(chunks);
    return this.#held.subarray(0, length);
  }

  /** Up to `length` bytes, as they come. Empty where the stream ends. */
  async next(length: number): Promise<Buffer> {
    if (this.#held.length === 0 && length > 0) await this.peek(1);
    const piece = this.#held.subarray(0, length);
    this.#held = this.#held.subarray(piece.length);
    return piece;
  }

  /** The next `length` bytes. Once `skip` has passed over what is left of them, `chunks` reads no further. */
  part(length: number): { chunks(): AsyncGenerator<Buffer>; skip(): Promise<void> } {
    let left = length;
    let reading: Promise<Buffer> | undefined;
    // A stream that was fed from `chunks` may still have a read under way, so reads take turns.
    const next = (): Promise<Buffer> => {
      const read = async (): Promise<Buffer> => {
        const piece = await this.next(left);
        left = piece.length > 0 ? left - piece.length : 0;
        return piece;
      };
      reading = reading ? reading.then(read) : read();
      return reading;
    };
    return {
      async *chunks() {
        while (left > 0) yield await next();
      },
      async skip() {
        while (left > 0) await next();
      },
    };
  }

  async *rest(): AsyncGenerator<Buffer> {
    for (let piece = await this.next(Infinity); piece.length > 0; piece = await this.next(Infinity)) yield piece;
  }
}
