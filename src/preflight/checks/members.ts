import type { Concern } from "../../core/findings.ts";
import type { GroupFacts } from "../../core/secret.ts";
import { isByRecovery } from "../../engine/engine.ts";
import type { Found } from "../contents.ts";
import type { Key } from "../key.ts";
import type { Task } from "../worklist.ts";
import { isSameSecret } from "./renewal.ts";

// Any one member opens a key group's file, so its opening says nothing of the others. A write must not lose one.

export async function skippedMembers({ recipe }: Key): Promise<Concern[]> {
  const names = (await recipe.group?.skippedMembers?.()) ?? [];
  if (names.length === 0) return [];
  return [
    {
      code: "member-skipped",
      message: `TOFUCRYPT_SKIP_KEYS names ${names.join(", ")}, which could then not open it`,
      hint: "unset that variable. If you accept this during an outage, run `tofucrypt migrate` afterwards",
    },
  ];
}

/**
 * A passphrase that does not open its own entry would replace the real one. That holds for the file in which it failed,
 * and for any other file in which that member has not opened an entry.
 */
export function passphraseCheck(drafts: readonly Task[]): (task: Task, key: Key) => Promise<Concern[]> {
  const failures = drafts.flatMap(({ ref, found }) => wrongIn(found).map((wrong) => ({ ...wrong, ref })));
  const proven = new Set(
    drafts.flatMap(({ ref, found }) => provenIn(found).map((name) => `${name} ${ref.claim.deployment.name}`)),
  );
  const refuted = failures.filter(({ name, ref }) => !proven.has(`${name} ${ref.claim.deployment.name}`));

  return async ({ found }, { recipe, source }) => {
    const elsewhere = [...refuted, ...(source?.wrongPassphrases ?? [])];
    const doubts = [...wrongIn(found), ...elsewhere.filter(({ name }) => !provenIn(found).includes(name))];
    const used = (doubts.length > 0 && (await recipe.group?.passphrases?.())) || [];
    const suspects = doubts.filter(({ passphrase }) => used.some((each) => isSameSecret(each, passphrase)));
    return Array.from(new Set(suspects.map(({ name }) => name)), (name) => ({
      code: "key-unproven",
      message: `the passphrase of the member ${name} does not open that member's entry, so it may be mistyped`,
      hint: "check that passphrase. If you changed it, give the old one with --from-passphrase-env or --from-passphrase-file",
    }));
  };
}

/** The passphrases that failed on a file. They do not count with the recovery key, whose user is replacing lost ones. */
function wrongIn(found: Found | undefined): GroupFacts["wrongPassphrases"] {
  return found?.opened?.group && !isByRecovery(found.opened) ? found.opened.group.wrongPassphrases : [];
}

function provenIn(found: Found | undefined): string[] {
  return found?.opened?.group?.keys.map(({ name }) => name) ?? [];
}
