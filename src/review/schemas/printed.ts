import { decodeText } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { memo } from "../../core/memo.ts";
import { type PrintedSchema, type Schema, type SchemaSource, schemaOf } from "./schema.ts";

/** The two public registries serve the same providers, and a migrated state may name either. */
export const REGISTRY: RegExp = /^registry\.(?:opentofu\.org|terraform\.io)\//;

const SECTIONS = {
  managed: "resource_schemas",
  data: "data_source_schemas",
  ephemeral: "ephemeral_resource_schemas",
} as const;

/** The schemas in a file that `tofu providers schema -json` wrote. Errors begin with `label`. */
export function printedSchemas(bytes: Uint8Array, label: string): SchemaSource {
  const invalid = (reason: string): TofucryptError =>
    new TofucryptError("malformed", `${label}: ${reason}`, {
      hint: "make it in the root module, after `tofu init`: tofu providers schema -json > schemas.json",
    });
  const document = decodeJson(decodeText(bytes));
  if (document === undefined) throw invalid(bytes.length === 0 ? "it is empty" : "it is not JSON, or is cut short");
  const all = at(document, "provider_schemas");
  // A module with no provider and no resource has only the version.
  if (!isRecord(all) && Object.keys(document ?? {}).join() !== "format_version")
    throw invalid("it has no provider_schemas");
  const providers = new Map(Object.entries(all ?? {}));
  for (const [name, provider] of [...providers]) memo(providers, name.replace(REGISTRY, ""), () => provider);

  const read = new Map<unknown, Schema>();
  return (name, mode, type) => {
    const provider = providers.get(name) ?? providers.get(name.replace(REGISTRY, ""));
    const printed = mode === "provider" ? at(provider, "provider") : at(at(provider, SECTIONS[mode]), type);
    const identity =
      mode === "managed" ? at(at(at(provider, "resource_identity_schemas"), type), "version") : undefined;
    const identityVersion = typeof identity === "number" ? identity : undefined;
    try {
      return isRecord(printed)
        ? memo(read, printed, () => schemaOf({ ...(printed as PrintedSchema), identityVersion }))
        : undefined;
    } catch {
      throw invalid(`its schema of ${type || name} is not valid`);
    }
  };
}

function at(json: unknown, name: string): unknown {
  return isRecord(json) && Object.hasOwn(json, name) ? json[name] : undefined;
}
