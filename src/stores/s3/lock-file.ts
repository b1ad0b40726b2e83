import { once } from "../../core/memo.ts";
import { Locked, readLockInfo } from "../lock-info.ts";
import { firstAccepted, lockAttributes } from "./attributes.ts";
import type { Bucket, PutOptions } from "./bucket.ts";
import { spellingsOf } from "./conditions.ts";
import type { LockKind } from "./locks.ts";
import { isRefusal, tolerate } from "./refusals.ts";

export const LOCK_SUFFIX = ".tflock";

const WEAK = "this S3 service has no conditional writes, so two runs that start at one moment could both get the lock";

/** The lock of `use_lockfile`: an object beside the state, created only if it is not there. */
export function lockFile(bucket: Bucket): LockKind {
  const { learnt } = bucket;

  const find: LockKind["find"] = async (state, call) => {
    const Key = state + LOCK_SUFFIX;
    const found = await bucket.get(Key, call);
    if (!found) return undefined;
    const drop = (IfMatch?: string): Promise<unknown> =>
      bucket.send("s3:DeleteObject", Key, {}, (s3, options) =>
        s3.deleteObject({ Bucket: bucket.name, Key, IfMatch }, options),
      );
    // The condition keeps a retry from deleting the lock of whoever came next.
    const remove = async (): Promise<void> => {
      for (const etag of spellingsOf(found.etag)) {
        if (await drop(etag).then(() => true, tolerate("absent", "unmet", "unsupported"))) return;
        // We could read it just now, so a denial is how S3 says "gone" to a role that cannot list.
        if ((await bucket.get(Key, {}).catch(tolerate("denied")))?.etag !== found.etag) return;
      }
      await drop();
    };
    return { holder: readLockInfo(found.bytes), remove };
  };

  return {
    find,

    async take(state, info, requests, notes, place) {
      const key = state + LOCK_SUFFIX;
      const choices = await lockAttributes(bucket, state, {});
      // A service that ignores the condition would let us overwrite a held lock, so we look first.
      // To a role that cannot list, S3 denies what is not there.
      const look = once(async () => {
        const held = await find(state, {}).catch(tolerate("denied"));
        if (held) throw new Locked(held.holder, place);
      });
      if (!learnt.exclusive) await look();

      const create = (attributes: PutOptions): Promise<void> =>
        bucket.put(key, info, { ...attributes, IfNoneMatch: "*" }, requests);
      // How the lock is encrypted is not worth a note.
      const accepted = await firstAccepted(choices, new Set(), (attributes) =>
        create(attributes).catch(async (error: unknown) => {
          tolerate("unsupported")(error);
          await look();
          await bucket.put(key, info, attributes, requests);
          learnt.exclusive = false;
        }),
      );
      if (learnt.exclusive === undefined) {
        // Creating it twice must fail. Any other failure leaves the question open.
        await create(accepted).then(
          () => {
            learnt.exclusive = false;
          },
          (error: unknown) => {
            if (isRefusal(error, "unmet")) learnt.exclusive ??= true;
          },
        );
      }
      if (learnt.exclusive === false) notes.add(WEAK);
    },
  };
}
