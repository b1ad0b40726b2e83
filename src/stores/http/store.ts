import { serviceError } from "../../cloud/faults.ts";
import type { HttpReply } from "../../cloud/http.ts";
import { fromUtf8, sameBytes } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Call } from "../../core/plugins.ts";
import { type LockedState, SerialTaken, type Store } from "../../core/store.ts";
import { changedMeanwhile } from "../lock-info.ts";
import { verifiedWrite } from "../verified-write.ts";
import { labelOf } from "./address.ts";
import { endpoints, orphans, type ServerLock, takeLock } from "./lock.ts";
import { type Server, unexpected } from "./server.ts";

/** The name of the one state that an address holds. */
export const STATE = "default";

/** How Gitea and GitLab refuse a serial that they have. Their statuses have other meanings too. */
const SERIAL_TAKEN: Readonly<Record<number, RegExp>> = {
  409: /already exists/i,
  422: /UniqueViolation|duplicate key|already been taken/i,
};

const NO_LOCK = "it has no lock_address, so it was not locked; it is read again just before any write";

export function httpStore(server: Server): Store {
  const label = labelOf(server.settings.state.url);
  let exists = false;

  async function read(call: Call): Promise<Uint8Array | undefined> {
    const bytes = await server.call(call, (signal) => download(server, signal));
    exists = bytes !== undefined;
    return bytes;
  }

  function writable(lock: ServerLock | undefined): LockedState {
    let seen: Uint8Array | undefined;
    return {
      async read() {
        seen = await read({});
        return seen;
      },
      async replace(bytes) {
        const write = (): Promise<void> =>
          server.call({}, (signal) => upload(server, { seen, bytes, lockId: lock?.id }, signal));
        await verifiedWrite(bytes, write, () => read({}));
        seen = bytes;
      },
      release: async () => lock?.release(),
      notes: lock?.notes ?? [NO_LOCK],
    };
  }

  return {
    async *list(call) {
      const bytes = await read(call);
      if (bytes) yield { name: STATE, workspace: STATE, size: bytes.length };
    },
    label: () => label,
    read: (_name, call) => read(call),
    async lock(_name, call) {
      if (!server.settings.lock) return writable(undefined);
      // On GitLab, a lock creates the state that it is for.
      if (call.create || exists || (await read(call))) return writable(await takeLock(server, label, call));
      return {
        read: async () => undefined,
        replace: () => Promise.reject(changedMeanwhile()),
        release: async () => {},
      };
    },
    async rehearseLock() {
      if (!server.settings.lock) return [NO_LOCK];
      endpoints(server);
      return [];
    },
    orphans: orphans(server, label),
    route: server.route,
  };
}

async function download(server: Server, signal: AbortSignal): Promise<Uint8Array | undefined> {
  const reply = await server.request({ method: "GET", url: server.settings.state.url }, undefined, signal);
  if (reply.status === 404 && /Project Not Found/.test(excerpt(reply)))
    throw serviceError("the GitLab project was not found", "check its ID, and that the token may see it");
  if (reply.status === 404 || reply.status === 204) return undefined;
  if (reply.status !== 200) throw unexpected("the read", reply, "address");
  return reply.body.length > 0 ? reply.body : undefined;
}

interface Upload {
  readonly seen: Uint8Array | undefined;
  readonly bytes: Uint8Array;
  readonly lockId: string | undefined;
}

/** The protocol has no conditional write, so every try first reads again. */
async function upload(server: Server, { seen, bytes, lockId }: Upload, signal: AbortSignal): Promise<void> {
  const now = await download(server, signal);
  if (now && sameBytes(now, bytes)) return;
  if (now && seen ? !sameBytes(now, seen) : now !== seen) throw changedMeanwhile();

  const { method, url: address } = server.settings.state;
  const url = new URL(address);
  if (lockId) url.search = `${url.search}${url.search && "&"}ID=${lockId}`;
  const reply = await server.request({ method, url }, bytes, signal);
  if ([200, 201, 204].includes(reply.status)) return;
  if (SERIAL_TAKEN[reply.status]?.test(excerpt(reply))) throw new SerialTaken();
  if (reply.status === 409 || reply.status === 423) {
    throw new TofucryptError("conflict", "the server refused the write, as we do not hold its lock", {
      hint: lockId ? "someone removed our lock; run the command again" : "set lock_address and unlock_address",
    });
  }
  throw unexpected("the write", reply, "address and update_method, and the server's limit on a state's size");
}

function excerpt({ body }: HttpReply): string {
  return fromUtf8(body.subarray(0, 1024));
}
