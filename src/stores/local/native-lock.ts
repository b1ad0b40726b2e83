import { createRequire } from "node:module";
import { TofucryptError } from "../../core/errors.ts";

export type Unlock = () => void;
/** Takes an exclusive lock on a whole file, or throws the system's error. Closing the descriptor ends the lock too. */
export type TryLock = (descriptor: number) => Unlock;

/** A length of zero is the whole file. */
interface Addon {
  tryLock(descriptor: number, offset: number, length: number, exclusive: boolean): void;
  unlock(descriptor: number, offset: number, length: number): void;
}

// Named directly, because on Alpine the package's own loader wants a musl build, and there is none. musl loads the
// Linux build as it is.
const BUILD = `fs-native-extensions/prebuilds/${process.platform}-${process.arch}/fs-native-extensions.node`;

/** The system's lock that conflicts with OpenTofu's. Node has none built in. */
export function nativeLock(): TryLock {
  const addon = loadAddon();
  return (descriptor) => {
    addon.tryLock(descriptor, 0, 0, true);
    return () => addon.unlock(descriptor, 0, 0);
  };
}

function loadAddon(): Addon {
  try {
    return createRequire(import.meta.url)(BUILD);
  } catch {
    throw new TofucryptError(
      "refused",
      "OpenTofu's file lock is not available: there is no native build for this platform",
      { hint: "if you are sure that no tofu runs on these files meanwhile, pass --no-lock" },
    );
  }
}
