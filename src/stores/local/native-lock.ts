import { createRequire } from "node:module";
import { errorReport } from "../../core/error-report.ts";
import { TofucryptError } from "../../core/errors.ts";
import { ioError, systemCode } from "../../core/system-error.ts";

export type Unlock = () => void;
/** Takes a lock on a whole file, exclusive by default, or throws the system's error. Closing the descriptor ends the lock too. */
export type TryLock = (descriptor: number, kind?: "shared") => Unlock;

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
  return (descriptor, kind) => {
    addon.tryLock(descriptor, 0, 0, kind !== "shared");
    return () => addon.unlock(descriptor, 0, 0);
  };
}

function loadAddon(): Addon {
  try {
    return createRequire(import.meta.url)(BUILD);
  } catch (error) {
    throw unavailable(error);
  }
}

/** The executable must unpack its addon to a file. If it could not, its error lists the folders that it tried. */
function unavailable(error: unknown): TofucryptError {
  const { attempts } = error as { attempts?: readonly { folder: string; error: unknown }[] };
  const refused = (cause: string, hint: string, details?: string[]): TofucryptError =>
    new TofucryptError("refused", `OpenTofu's file lock is not available: ${cause}`, { hint, details });
  if (attempts) {
    return refused(
      "its addon cannot be unpacked",
      process.platform === "linux"
        ? "set TMPDIR to a folder that has room, is writable, and is not mounted with noexec"
        : "make that folder writable, with room for a small file",
      attempts.map(({ folder, error }) => `${folder}: ${whyNotLoaded(error)}`),
    );
  }
  if (systemCode(error) === "ERR_DLOPEN_FAILED")
    return refused(whyNotLoaded(error), "install tofucrypt on a file system that allows programs");
  return refused(
    "there is no native build for this platform",
    "if you are sure that no tofu runs on these files meanwhile, pass --no-lock",
  );
}

function whyNotLoaded(error: unknown): string {
  if (systemCode(error) !== "ERR_DLOPEN_FAILED") return errorReport(ioError("write to it", error)).message;
  // The system's loader has no codes. Its text names files, and no secret.
  return `the system would not load the addon, as from a file system that is mounted with noexec (${(error as Error).message})`;
}
