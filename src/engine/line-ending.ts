import { fromUtf8, toUtf8 } from "../core/bytes.ts";
import { hasCode } from "../core/errors.ts";
import { Secret } from "../core/secret.ts";
import type { Envelope } from "../format/envelope.ts";
import type { FileKeys } from "./keys.ts";
import { fedWith, type MethodNode, providersOf } from "./setup.ts";

/** A hint, if the method's passphrase is right but for how it ends. What that opens is thrown away. */
export async function lineEndingHint(
  method: MethodNode,
  envelope: Envelope,
  fileKeys: FileKeys,
): Promise<string | undefined> {
  const passphrase = providersOf(method, "decryption").at(-1)?.passphrase;
  if (!passphrase || method.block.type !== "aes_gcm") return undefined;
  const given = fromUtf8(passphrase.reveal());
  for (const [variant, how] of variantsOf(given)) {
    const guess = fedWith(method, new Secret(toUtf8(variant)));
    if (variant === given || !(await opens(guess, envelope, fileKeys.forGuess()))) continue;
    return (
      `the passphrase would open it ${how}.\n` +
      "file() and heredocs keep a final newline, $(...) and --passphrase-file drop it, and trimspace() drops all"
    );
  }
  return undefined;
}

function variantsOf(given: string): Map<string, string> {
  let end = given.length;
  while (end > 0 && "\r\n".includes(given[end - 1] as string)) end--;
  const line = given.slice(0, end);
  return new Map([
    [given.trimEnd(), "without the white space at its end"],
    [line, "without its trailing newline"],
    [`${line}\n`, "if it ended in one newline (LF)"],
    [`${line}\r\n`, "if it ended in one Windows newline (CRLF)"],
  ]);
}

async function opens(method: MethodNode, envelope: Envelope, fileKeys: FileKeys): Promise<boolean> {
  try {
    const key = await fileKeys.key(method, envelope.meta);
    (await method.instance.decrypt(await envelope.ciphertext(), key, fileKeys.call)).fill(0);
    return true;
  } catch (error) {
    if (hasCode(error, "wrong-key", "limit")) return false;
    throw error;
  }
}
