import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import tarStream from "tar-stream";

export const gzip = (content) => gzipSync(content);

export const zip = (files, options) =>
  Buffer.from(
    zipSync(Object.fromEntries(Object.entries(files).map(([name, bytes]) => [name, Buffer.from(bytes)])), options),
  );

export function tar(files) {
  const pack = tarStream.pack();
  for (const [name, bytes] of Object.entries(files)) pack.entry({ name }, Buffer.from(bytes));
  pack.finalize();
  return buffer(pack);
}
