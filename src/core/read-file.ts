import { constants, createReadStream, openSync } from "node:fs";
import { type FileHandle, open, stat } from "node:fs/promises";
import { about } from "./errors.ts";
import { checkSize } from "./limits.ts";
import { pipeWait } from "./pipe-wait.ts";
import { ioError, isMissing } from "./system-error.ts";

/** Reads a file, pipe or device whole, refusing it as soon as it passes `limit`. Errors begin with `name`. */
export async function readWhole(path: string, name: string, limit: number): Promise<Uint8Array> {
  let handle: FileHandle | undefined;
  try {
    const kind = await stat(path);
    if (!kind.isFile()) return await readPipe(path, kind.isFIFO(), limit);
    handle = await open(path, "r");
    const { size } = await handle.stat();
    checkSize("the file", size, limit);
    return await readRange(handle, 0, size);
  } catch (error) {
    throw about(name, ioError("read it", error));
  } finally {
    await handle?.close();
  }
}

/**
 * An ordinary read waits in a thread, and Node cannot exit until that returns. A socket waits in the event loop, but
 * only Linux tells a pipe that has had no writer yet from one that has ended.
 */
async function readPipe(path: string, isFifo: boolean, limit: number): Promise<Uint8Array> {
  const { Socket } = await import("node:net");
  const { signal } = pipeWait;
  signal?.throwIfAborted();
  const stream =
    isFifo && process.platform === "linux"
      ? new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false })
      : createReadStream(path);
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      reject(signal?.reason);
      stream.destroy();
    };
    signal?.addEventListener("abort", abort);
    readStream(stream, limit)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

/** Shorter than `length` only where the file ends first. */
export async function readRange(handle: FileHandle, position: number, length: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  let filled = 0;
  while (filled < length) {
    const { bytesRead } = await handle.read(bytes, filled, length - filled, position + filled);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return bytes.subarray(0, filled);
}

export async function readStream(stream: AsyncIterable<Uint8Array>, limit: number): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    checkSize("the input", size, limit);
    chunks.push(chunk);
  }
  const whole = Buffer.concat(chunks, size);
  return new Uint8Array(whole.buffer, whole.byteOffset, size);
}

export async function readIfPresent(path: string, name: string, limit: number): Promise<Uint8Array | undefined> {
  const missing = await stat(path).then(() => false, isMissing);
  return missing ? undefined : readWhole(path, name, limit);
}
