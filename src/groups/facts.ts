import { sameBytes } from "../core/bytes.ts";
import type { GroupFacts, Secret } from "../core/secret.ts";
import { findMember, type MemberName, RECOVERY, type StoredMember } from "../format/key-group.ts";
import type { Answer } from "./answers.ts";
import type { Member, Unwrapped } from "./member.ts";

/** How a file's members compare with its group's, as far as the answers show. `dataKey` is the key that was chosen. */
export async function groupFacts(
  members: readonly Member[],
  stored: readonly StoredMember[],
  answers: readonly Answer<Unwrapped>[],
  dataKey: Secret,
): Promise<GroupFacts> {
  const opened = answers.flatMap(({ value }) =>
    value && sameBytes(value.dataKey.reveal(), dataKey.reveal()) ? value : [],
  );
  const proven = opened.map(({ by }) => by);
  const isProven = ({ name }: MemberName): boolean => proven.some((by) => by.name === name && !by.isForeign);
  // A recovery key that was given need not be every recovery member's.
  const isDecided = ({ member, error }: Answer<Unwrapped>): boolean =>
    !error || ["malformed", "limit"].includes(error.code) || (error.code === "wrong-key" && member.type !== RECOVERY);
  const wrong = answers.filter((answer) => isDecided(answer) && !isProven(answer.member)).map(({ member }) => member);
  const passphrases = await Promise.all(wrong.map((member) => member.prepare()));
  const listed = members.filter((member) => findMember(member, stored));
  const isByRecovery = proven.every(({ type }) => type === RECOVERY);
  return {
    keys: [
      ...proven.filter(({ type }) => type !== RECOVERY),
      ...stored.flatMap(({ name, type, recipient: id }) => (id ? { name, type, id, version: null } : [])),
    ],
    differences: [
      ...members.filter((member) => !listed.includes(member)).map(({ name }) => `it lacks the member ${name}`),
      ...stored.filter((entry) => !findMember(entry, members)).map(({ name }) => `it has the retired member ${name}`),
      ...opened.flatMap(({ by, usedOldPassphrase }) =>
        usedOldPassphrase ? `the member ${by.name} has an old passphrase` : [],
      ),
      ...wrong.map(({ name }) => `the member ${name} does not open it; check its key before you migrate`),
      ...(isByRecovery && members.some(({ type }) => type !== RECOVERY) ? ["only the recovery key opened it"] : []),
    ],
    unchecked: listed
      .filter((member) => member.type !== RECOVERY && !isProven(member) && !wrong.includes(member))
      .map(({ name }) => name),
    wrongPassphrases: wrong.flatMap(({ name }, i) => (passphrases[i] ? { name, passphrase: passphrases[i] } : [])),
    isByRecovery,
  };
}
