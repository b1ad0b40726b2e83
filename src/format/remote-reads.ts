import { decodeJson, isRecord } from "../core/json.ts";
import { scanJson } from "./json-scanner.ts";
import { membersOf } from "./members.ts";

/** An instance of a `terraform_remote_state` data source, as its last refresh left it in a state. */
export interface RecordedRead {
  /** Such as `module.app.`, or nothing. */
  readonly prefix: string;
  /** With its index, as in `net["eu"]`. */
  readonly name: string;
  readonly backend: string;
  readonly workspace: string;
  /** It may hold credentials. */
  readonly config: Readonly<Record<string, unknown>>;
}

const TYPE = "terraform_remote_state";

/** Most states have none, and are then only searched for the word. */
export function recordedReads(state: Uint8Array): RecordedRead[] {
  const mentions = ({ buffer, byteOffset, length }: Uint8Array): boolean =>
    Buffer.from(buffer, byteOffset, length).includes(`"${TYPE}"`);
  const resources = mentions(state) ? membersOf(state).get("resources") : undefined;
  const reads: RecordedRead[] = [];
  if (resources) scanJson(resources, (_, text) => mentions(text) && reads.push(...readsOf(decodeJson(text))));
  return reads;
}

function readsOf(resource: unknown): RecordedRead[] {
  if (!isRecord(resource) || resource.type !== TYPE || !Array.isArray(resource.instances)) return [];
  return resource.instances.filter(isRecord).flatMap(({ index_key: key, attributes }) => {
    if (!isRecord(attributes) || typeof attributes.backend !== "string") return [];
    // The argument may have any type, so it is stored beside its type.
    const config = isRecord(attributes.config) && attributes.config.value;
    return {
      prefix: resource.module ? `${resource.module}.` : "",
      name: `${resource.name}${key === undefined ? "" : `[${JSON.stringify(key)}]`}`,
      backend: attributes.backend,
      workspace: String(attributes.workspace ?? "default"),
      config: isRecord(config) ? config : {},
    };
  });
}
