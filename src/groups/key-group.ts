import { sameBytes } from "../core/bytes.ts";
import { refusal, TofucryptError } from "../core/errors.ts";
import type { Call, GroupCheck, KeyCall, KeyProvider, PluginContext } from "../core/plugins.ts";
import { type GroupFacts, Secret } from "../core/secret.ts";
import { Recovery } from "../engine/keys.ts";
import {
  type MemberName,
  nameOf,
  RECOVERY,
  readGroup,
  type StoredMember,
  wrappingContext,
  writeGroup,
} from "../format/key-group.ts";
import { type Answer, askAll, askInTurn } from "./answers.ts";
import { DATA_KEY_BYTES, type Member, type Unwrapped } from "./member.ts";

const SKIP_KEYS = "TOFUCRYPT_SKIP_KEYS";

export interface GroupOptions {
  /** For a caller that has no more time than this for all the members together. */
  readonly limitMs?: number;
}

/** A key provider whose key is random, and is stored once for each member. Any one member gets it back. */
export class KeyGroup implements KeyProvider {
  readonly keyLength: number = DATA_KEY_BYTES;
  readonly #members: () => Promise<readonly Member[]>;
  readonly #context: PluginContext;
  readonly #limitMs: number | undefined;
  readonly #skipped: readonly string[];

  constructor(members: () => Promise<readonly Member[]>, context: PluginContext, { limitMs }: GroupOptions) {
    this.#members = members;
    this.#context = context;
    this.#limitMs = limitMs;
    this.#skipped = (context.env[SKIP_KEYS] ?? "").split(/[\s,]+/);
  }

  async createKey({ signal }: Call): Promise<{ key: Secret; meta: Uint8Array }> {
    const members = this.#writers(await this.#members());
    return wrapNewKey(members, this.#context, { signal, limitMs: this.#limitMs });
  }

  /** Only today's members are asked. The file says what each of them stored, and chooses nothing else. */
  async recoverKey(meta: Uint8Array | undefined, { signal, everyMember }: KeyCall): Promise<Secret | undefined> {
    const stored = readGroup(meta);
    if (!stored) return undefined;
    const members = await this.#members();
    const holders = members.filter((member) => entryOf(member, stored));
    const usable = holders.filter((member) => member.canUnwrap && !this.#isSkipped(member));
    // Anyone can encrypt to a recovery member, so the others come first.
    usable.sort((a, b) => Number(a.type === RECOVERY) - Number(b.type === RECOVERY));
    const answers = await unwrapKey(usable, stored, { signal, limitMs: this.#limitMs, everyMember });
    const dataKey = answers.find(({ value }) => value)?.value?.dataKey;
    if (!dataKey)
      throw noMemberOpens(
        stored,
        answers,
        holders.filter((member) => member.canUnwrap && this.#isSkipped(member)),
      );
    return new Secret(dataKey.reveal(), { id: "key group", group: judge(members, stored, answers, dataKey) });
  }

  async passphrases(): Promise<Secret[]> {
    const members = (await this.#members()).filter(({ type }) => type === "pbkdf2");
    const found = await Promise.all(members.map((member) => member.prepare().catch(() => undefined)));
    return found.filter((each) => each !== undefined);
  }

  /** With `keys`, each member wraps and unwraps a key on its own. */
  async checkMembers({ keys, signal }: Call & { keys?: boolean | undefined }): Promise<GroupCheck> {
    const all = await this.#members();
    const members = this.#writers(all);
    const answers = await askAll(members, {
      signal,
      limitMs: undefined,
      ask: async (member, call) => {
        await member.prepare();
        if (!keys || !member.canUnwrap) return false;
        const [key, context] = [
          new Secret(this.#context.primitives.randomBytes(DATA_KEY_BYTES)),
          wrappingContext(member, [member]),
        ];
        await member.unwrap({ ...member, ...(await member.wrap(key, context, call)) }, context, new Recovery(call));
        return true;
      },
    });
    // One officer's key need not be another's.
    const isRecovered = answers.some(({ member, value }) => value && member.type === RECOVERY);
    const failed = answers.filter(({ member, error }) => error && !(isRecovered && member.type === RECOVERY));
    if (failed[0]?.error)
      throw groupError(failed[0].error.code, `${named(failed)} of the key group failed`, failed, failed[0].error.hint);
    const proven = answers.flatMap(({ member, value }) => (value ? member.name : []));
    const unproven = all.filter((member) => this.#isSkipped(member) || (keys && !proven.includes(member.name)));
    return {
      members: all.map(nameOf),
      proven,
      warnings: all.length === 1 ? ["its key group has only one member, so losing that key loses the state"] : [],
      unchecked: unproven.map((member) => {
        const why = this.#isSkipped(member) ? `${SKIP_KEYS} names it` : "give its key with --recovery-key";
        return `the member ${member.name} was not checked: ${why}`;
      }),
    };
  }

  /** The members that get a new key. */
  #writers(all: readonly Member[]): Member[] {
    const members = all.filter((member) => !this.#isSkipped(member));
    if (members.some(({ canUnwrap }) => canUnwrap)) return members;
    const problem =
      members.length === 0
        ? `${SKIP_KEYS} names every member of the key group`
        : "only recovery members would get the key, so nothing here could read what it writes";
    throw refusal(problem, "use at least one key_provider member, or set TOFUCRYPT_RECOVERY_KEY_FILE");
  }

  #isSkipped({ name }: Member): boolean {
    return this.#skipped.includes(name);
  }
}

type Timed = Call & { readonly limitMs?: number | undefined };

/** A fresh data key, wrapped for every one of the members or for none. */
export async function wrapNewKey(
  members: readonly Member[],
  { primitives }: PluginContext,
  { signal, limitMs }: Timed,
): Promise<{ key: Secret; meta: Uint8Array }> {
  const key = new Secret(primitives.randomBytes(DATA_KEY_BYTES));
  const answers = await askAll(members, {
    signal,
    limitMs,
    ask: async (member, call) => ({
      ...nameOf(member),
      ...(await member.wrap(key, wrappingContext(member, members), call)),
    }),
  });
  const failed = answers.filter(({ error }) => error);
  const [first] = failed;
  if (!first?.error) return { key, meta: writeGroup(answers.map(({ value }) => value as StoredMember)) };
  const skip = `to go on without ${failed.length > 1 ? "them" : "it"}, set ${SKIP_KEYS}=${failed.map(({ member }) => member.name)}, and run \`tofucrypt migrate\` afterwards`;
  const canGoOn = answers.some(({ member, error }) => !error && member.canUnwrap);
  const hint = [first.error.hint, canGoOn && skip].filter(Boolean).join(";\n");
  throw groupError(
    first.error.code,
    `a new key needs every member of the key group, and ${named(failed)} failed`,
    failed,
    hint,
  );
}

/** The members share one limit on the work that the file may demand. */
export function unwrapKey(
  members: readonly Member[],
  stored: readonly StoredMember[],
  { signal, limitMs, everyMember }: Timed & Pick<KeyCall, "everyMember">,
): Promise<Answer<Unwrapped>[]> {
  let recovery: Recovery | undefined;
  return (everyMember ? askAll : askInTurn)(members, {
    signal,
    limitMs,
    ask(member, call) {
      recovery ??= new Recovery(call);
      return member.unwrap(entryOf(member, stored) as StoredMember, wrappingContext(member, stored), recovery);
    },
  });
}

function entryOf<T extends MemberName>({ name, type, recipient }: MemberName, all: readonly T[]): T | undefined {
  return all.find((other) => other.name === name && other.type === type && other.recipient === recipient);
}

/** How the file's members compare with the group's, as far as the answers show. */
function judge(
  members: readonly Member[],
  stored: readonly StoredMember[],
  answers: readonly Answer<Unwrapped>[],
  dataKey: Secret,
): GroupFacts {
  const proven = answers.flatMap(({ value }) =>
    value && sameBytes(value.dataKey.reveal(), dataKey.reveal()) ? value.by : [],
  );
  const isProven = ({ name }: MemberName): boolean => proven.some((by) => by.name === name && !by.isForeign);
  const isDecided = ({ error }: Answer<Unwrapped>): boolean =>
    !error || ["wrong-key", "malformed", "limit"].includes(error.code);
  // A recovery key that was given need not be every recovery member's.
  const wrong = answers.filter(
    (answer) => answer.member.type !== RECOVERY && isDecided(answer) && !isProven(answer.member),
  );
  const kept = members.filter((member) => entryOf(member, stored));
  const keyed = kept.filter(({ type }) => type !== RECOVERY);
  const needsRecovery = members.some(({ type }) => type !== RECOVERY) && proven.every(({ type }) => type === RECOVERY);
  return {
    keys: [
      ...proven.filter(({ type }) => type !== RECOVERY),
      ...stored.flatMap(({ name, type, recipient: id }) => (id ? { name, type, id, version: null } : [])),
    ],
    differences: [
      ...members.filter((member) => !kept.includes(member)).map(({ name }) => `it lacks the member ${name}`),
      ...stored
        .filter((entry) => !entryOf(entry, members))
        .map(({ name }) => `it has a member ${name} that the group does not have`),
      ...wrong.map(({ member }) => `the member ${member.name} does not open it; check its key before you migrate`),
      ...(needsRecovery ? ["only the recovery key opened it"] : []),
    ],
    unchecked: keyed
      .filter((member) => !isProven(member) && !wrong.some((answer) => answer.member === member))
      .map(({ name }) => name),
  };
}

/** It is "wrong-key" only if every member gave an answer: an outage says nothing about a key. */
export function noMemberOpens(
  stored: readonly StoredMember[],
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
    stored.some(({ type }) => type === RECOVERY) && !answers.some(({ member }) => member.type === RECOVERY);
  const hint = [
    (undecided ?? errors.findLast((error) => error.hint))?.hint ?? "check the group file and its members' keys",
    canRecover && "if those keys are lost, give the recovery key with --recovery-key or TOFUCRYPT_RECOVERY_KEY_FILE",
  ];
  const theirs = `the file's members are ${stored.map(({ name }) => name).join(", ")}`;
  return groupError(
    undecided?.code ?? "wrong-key",
    `no member of the key group ${undecided ? "could open" : "opens"} it; ${theirs}`,
    failed,
    hint.filter(Boolean).join(";\n"),
  );
}

function named(answers: readonly Answer<unknown>[]): string {
  return `the member${answers.length > 1 ? "s" : ""} ${answers.map(({ member }) => member.name).join(", ")}`;
}

function groupError(
  code: TofucryptError["code"],
  message: string,
  failed: readonly Answer<unknown>[],
  hint: string | undefined,
): TofucryptError {
  const details = failed.flatMap(({ member, error }) =>
    error ? [`${member.name}: ${error.message}`, ...error.details.map((line) => `  ${line}`)] : [],
  );
  return new TofucryptError(code, message, { details, hint });
}
