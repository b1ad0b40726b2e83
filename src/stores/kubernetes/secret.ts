import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { refusal, TofucryptError } from "../../core/errors.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { checkUnpacked, MAX_STORED_BYTES } from "../../core/limits.ts";
import { outOfMemory } from "../../core/system-error.ts";
import type { ApiObject, Metadata } from "./api.ts";
import type { Names } from "./names.ts";

/** For all members of a Secret together, before base64. */
export const MAX_SECRET_BYTES: number = 2 ** 20;

export interface Secret extends ApiObject {
  readonly data?: Readonly<Record<string, string>>;
  readonly immutable?: boolean;
}

export function newSecret(names: Names, workspace: string): Secret {
  const metadata = {
    name: names.secret(workspace),
    labels: names.labels(workspace),
    annotations: { encoding: "gzip" },
  };
  return { metadata };
}

/** A Secret without the member `tfstate` holds no state. */
export async function stateIn(secret: Pick<Secret, "data"> | undefined): Promise<Uint8Array | undefined> {
  const packed = secret?.data?.tfstate;
  if (packed === undefined) return undefined;
  try {
    return await promisify(gunzip)(Buffer.from(packed, "base64"), { maxOutputLength: MAX_STORED_BYTES });
  } catch (error) {
    checkUnpacked(error);
    throw (
      outOfMemory(error) ??
      new TofucryptError("malformed", "the Secret's member tfstate is damaged, or is not gzip", {
        hint: "OpenTofu cannot read it either; restore the Secret from a backup",
      })
    );
  }
}

/** The same Secret with this state, and with no copy of an earlier one. Throws if the server could not take it. */
export async function withState(secret: Secret, bytes: Uint8Array): Promise<Secret> {
  if (secret.immutable)
    throw refusal("the Secret is immutable", "create it again without `immutable`; OpenTofu cannot write to it either");
  const copies = copiesIn(secret.metadata);
  const annotations = Object.entries(secret.metadata.annotations ?? {}).filter(([name]) => !copies.has(name));
  const next = {
    ...secret,
    metadata: { ...secret.metadata, annotations: Object.fromEntries(annotations) },
    data: { ...secret.data, tfstate: (await promisify(gzip)(bytes)).toString("base64") },
  };
  const size = sizeOf(next);
  if (size <= MAX_SECRET_BYTES) return next;
  throw new TofucryptError("limit", `it would take ${size} bytes in its Secret, and Kubernetes allows 1 MiB`, {
    details: ["gzip shrinks a plaintext state, but not an encrypted one", "nothing was written"],
    hint: "split the root module, or move the state to another backend with: tofu init -migrate-state",
  });
}

export function sizeOf({ data = {} }: Secret): number {
  return Object.values(data).reduce((sum, member) => sum + Buffer.byteLength(member, "base64"), 0);
}

/** `kubectl apply` and its like keep the whole object in an annotation. These are the ones with a state, by name. */
export function copiesIn({ annotations = {} }: Metadata): Map<string, Pick<Secret, "data">> {
  const copies = new Map<string, Pick<Secret, "data">>();
  for (const [name, text] of Object.entries(annotations)) {
    const applied = decodeJson(text);
    const tfstate = isRecord(applied) && isRecord(applied.data) && applied.data.tfstate;
    if (tfstate && typeof tfstate === "string") copies.set(name, { data: { tfstate } });
  }
  return copies;
}
