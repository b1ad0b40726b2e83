import { TofucryptError } from "../core/errors.ts";
import { type MemberName, RECOVERY } from "../format/key-group.ts";
import type { Answer } from "./answers.ts";
import type { Member } from "./member.ts";

// What a key group says when its members fail.

export const SKIP_KEYS = "TOFUCRYPT_SKIP_KEYS";

export function altered(problem: string): TofucryptError {
  return new TofucryptError("malformed", problem, {
    hint: "the file was altered after it was written. Find out by whom, and restore an earlier version",
  });
}

/** It is "wrong-key" only if every member gave an answer: an outage says nothing about a key. */
export function noMemberOpens(
  stored: readonly MemberName[],
  answers: readonly Answer<unknown>[],
  skipped: readonly Member[] = [],
): TofucryptError {
  const unasked = skipped.map((member) => ({
    member,
    error: new TofucryptError("service", `not asked, since ${SKIP_KEYS} names it`),
  }));
  const failed = [...answers, ...unasked];
  const errors = failed.flatMap(({ error }) => error ?? []);
  const undecided = errors.find(({ code }) => code === "service") ?? errors.find(({ code }) => code !== "wrong-key");
  const canRecover =
    undecided?.code !== "malformed" &&
    stored.some(({ type }) => type === RECOVERY) &&
    !answers.some(({ member }) => member.type === RECOVERY);
  const hint = [
    (undecided ?? errors.findLast((error) => error.hint))?.hint ?? "check the group file and its members' keys",
    canRecover && "if those keys are lost, give the recovery key to `tofucrypt migrate` with --recovery-key",
  ];
  const theirs = `the file's members are ${stored.map(({ name }) => name).join(", ")}`;
  return groupError(
    undecided?.code ?? "wrong-key",
    `no member of the key group ${undecided ? "could open" : "opens"} it; ${theirs}`,
    failed,
    hint.filter(Boolean).join(";\n"),
  );
}

/** A former member can make such a file at any time, from one that it could open. */
export function listsStrangers(strangers: readonly MemberName[], retired: readonly string[]): TofucryptError {
  const names = JSON.stringify([...retired, ...strangers.map(({ name }) => name)]).replaceAll(",", ", ");
  return new TofucryptError("malformed", `it lists ${named(strangers)}, which the key group does not have`, {
    hint:
      `if it is from before you changed the group, put retired = ${names} in the group file, run \`tofucrypt migrate\` and \`tofucrypt scrub\`, and take that line out.\n` +
      "A member that now has another type needs another name too. If you have done all that already, a former member may have written this file",
  });
}

export function named(members: readonly MemberName[]): string {
  return `the member${members.length > 1 ? "s" : ""} ${members.map(({ name }) => name).join(", ")}`;
}

export function groupError(
  code: TofucryptError["code"],
  message: string,
  failed: readonly Answer<unknown>[],
  hint: string | undefined,
): TofucryptError {
  const details = failed.flatMap(({ member, error }) =>
    error ? [`${member.name}: ${error.message}`, ...error.details.map((line) => `  ${line}`)] : [],
  );
  const outage = code === "service" ? failed.find(({ error }) => error?.outage)?.error?.outage : undefined;
  return new TofucryptError(code, message, { details, hint, outage });
}
