import { brotliDecompressSync } from "node:zlib";
import { memo } from "../../core/memo.ts";
import { REGISTRY } from "./printed.ts";
import { type Schema, type SchemaSource, schemaOf } from "./schema.ts";

// The built-in schemas, which `npm run schemas` generates from real providers.

interface Provider {
  readonly version: string;
  /** Its addresses, without a public registry's host. */
  readonly sources: readonly string[];
  /**
   * Base64 of Brotli, of a line "MODE TYPE JSON" for each schema, in which `$` is a plain string attribute. The few huge
   * schemas have a part of their own, which is rarely unpacked.
   */
  readonly parts: readonly string[];
}

/** `versions` has the providers that a plan was made with, by address. */
export type Table = (versions: ReadonlyMap<string, string>) => SchemaSource;

export async function loadTable(): Promise<Table> {
  const all: readonly Provider[] = (await import("./table.json", { with: { type: "json" } })).default;
  const providers = new Map(all.flatMap((provider) => provider.sources.map((source) => [source, provider])));
  const unpacked = new Map<string, Buffer>();
  const read = new Map<string, Schema | undefined>();

  const find = ({ parts }: Provider, key: string): Schema | undefined => {
    for (const part of parts) {
      const lines = memo(unpacked, part, () => brotliDecompressSync(Buffer.from(part, "base64")));
      const start = lines.indexOf(key);
      if (start < 0) continue;
      const line = lines.toString("utf8", start + key.length, lines.indexOf("\n", start + 1));
      return schemaOf(JSON.parse(line.replaceAll("$", '{"type":"string"}')));
    }
    return undefined;
  };
  return (versions) => (name, mode, type) => {
    const provider = providers.get(name.replace(REGISTRY, ""));
    const key = `\n${mode} ${type} `;
    const schema = provider && /^[\w-]*$/.test(type) ? memo(read, name + key, () => find(provider, key)) : undefined;
    const planned = versions.get(name);
    const distance = provider && planned ? generationOf(provider.version) - generationOf(planned) : 0;
    return schema && provider && planned && distance !== 0
      ? { ...schema, mismatch: { own: provider.version, planned, isOlder: distance < 0 } }
      : schema;
  };
}

/** Providers keep their attributes' types within a major version, or before 1.0 within a minor one. */
function generationOf(version: string): number {
  const [major = 0, minor = 0] = version.split(".").map(Number);
  return major || minor - 1000;
}
