import { refusal } from "../core/errors.ts";
import type { Call, GroupCheck, KeyCall, KeyProvider, PluginContext } from "../core/plugins.ts";
import { Secret } from "../core/secret.ts";
import { FileKeys } from "../engine/keys.ts";
import { findMember, GROUP_VERSION, nameOf, RECOVERY, readGroup } from "../format/key-group.ts";
import { askAll } from "./answers.ts";
import { unwrapKey, wrapNewKey } from "./data-key.ts";
import { groupError, listsStrangers, named, noMemberOpens, SKIP_KEYS } from "./errors.ts";
import { groupFacts } from "./facts.ts";
import type { GroupFile } from "./group-file.ts";
import { DATA_KEY_BYTES, type Member } from "./member.ts";

// A key group lets several keys open one file. `group-file.ts` reads its members, `data-key.ts` has the cryptography,
// and this file has the rules: who gets a new key, who is asked for an old one, and which files are refused.

export interface GroupOptions {
  /** For a caller that has no more time than this for all the members together. */
  readonly limitMs?: number;
}

/** A key provider whose key is random, and is stored once for each member. Any one member gets it back. */
export class KeyGroup implements KeyProvider {
  readonly keyLength: number = DATA_KEY_BYTES;
  readonly #file: () => Promise<GroupFile>;
  readonly #context: PluginContext;
  readonly #limitMs: number | undefined;

  constructor(file: () => Promise<GroupFile>, context: PluginContext, { limitMs }: GroupOptions) {
    this.#file = file;
    this.#context = context;
    this.#limitMs = limitMs;
  }

  async createKey({ signal }: Call): Promise<{ key: Secret; meta: Uint8Array }> {
    return wrapNewKey(writersOf(await this.#file()), this.#context, { signal, limitMs: this.#limitMs });
  }

  /** Only today's members are asked. The file says what each of them stored, and chooses nothing else. */
  async recoverKey(meta: Uint8Array | undefined, call: KeyCall): Promise<Secret | undefined> {
    const group = readGroup(meta);
    if (!group) return undefined;
    const { members, skipped, retired } = await this.#file();
    const isListed = (member: Member): boolean => findMember(member, group.members) !== undefined;
    const usable = members.filter((member) => isListed(member) && member.canUnwrap && !skipped.includes(member));
    // Anyone can encrypt to a recovery member, so the others come first.
    usable.sort((a, b) => Number(a.type === RECOVERY) - Number(b.type === RECOVERY));
    const answers = await unwrapKey(usable, group, { ...call, limitMs: this.#limitMs });
    const dataKey = answers.find(({ value }) => value)?.value?.dataKey;
    if (!dataKey) throw noMemberOpens(group.members, answers, skipped.filter(isListed));
    const strangers = group.members.filter((entry) => !findMember(entry, members) && !retired.includes(entry.name));
    if (strangers.length > 0) throw listsStrangers(strangers, retired);
    const facts = await groupFacts(members, group.members, answers, dataKey);
    return new Secret(dataKey.reveal(), { id: "key group", group: facts });
  }

  /**
   * Throws unless every passphrase of the group opens its own entry, if the file has one. `tofu` reads a state before
   * it writes one, so this is the only moment at which a mistyped passphrase can be kept from replacing the real one.
   */
  async checkPassphrases(meta: Uint8Array, { signal }: Call): Promise<void> {
    const [group, { members, skipped }] = [readGroup(meta), await this.#file()];
    if (!group) return;
    const listed = members.filter((member) => findMember(member, group.members) && !skipped.includes(member));
    const asked = (await withPassphrases(listed)).map(({ member }) => member);
    const answers = await unwrapKey(asked, group, { signal, limitMs: this.#limitMs, everyMember: true });
    const failed = answers.filter(({ error }) => error);
    if (failed.length === 0) return;
    throw groupError(
      "wrong-key",
      `the passphrase of ${named(failed.map(({ member }) => member))} does not open this file, and tofu would write the next one under it`,
      failed,
      "check that passphrase. If you changed it, run `tofucrypt migrate --from-passphrase-env OLD` with the old one in OLD",
    );
  }

  async passphrases(): Promise<Secret[]> {
    return (await withPassphrases((await this.#file()).members)).map(({ passphrase }) => passphrase);
  }

  async skippedMembers(): Promise<string[]> {
    return (await this.#file()).skipped.map(({ name }) => name);
  }

  async retiredMembers(): Promise<readonly string[]> {
    return (await this.#file()).retired;
  }

  /** With `keys`, each member wraps and unwraps a key on its own. */
  async checkMembers({ keys, signal }: Call & { keys?: boolean | undefined }): Promise<GroupCheck> {
    const file = await this.#file();
    const { members, skipped } = file;
    const answers = await askAll(writersOf(file), {
      signal,
      limitMs: undefined,
      ask: async (member, call) => {
        await member.prepare();
        if (!keys || !member.canUnwrap) return false;
        const key = new Secret(this.#context.primitives.randomBytes(DATA_KEY_BYTES));
        const alone = { version: GROUP_VERSION, members: [member] } as const;
        await member.unwrap({ ...member, ...(await member.wrap(key, alone, call)) }, alone, new FileKeys(call));
        return true;
      },
    });
    // One officer's key need not be another's.
    const isRecovered = answers.some(({ member, value }) => value && member.type === RECOVERY);
    const failed = answers.filter(({ member, error }) => error && !(isRecovered && member.type === RECOVERY));
    const cause = failed[0]?.error;
    if (cause) {
      const message = `${named(failed.map(({ member }) => member))} of the key group failed`;
      throw groupError(cause.code, message, failed, cause.hint);
    }
    const proven = answers.flatMap(({ member, value }) => (value ? member.name : []));
    const unproven = members.filter((member) => skipped.includes(member) || (keys && !proven.includes(member.name)));
    return {
      members: members.map(nameOf),
      proven,
      warnings: members.length === 1 ? ["its key group has only one member, so losing that key loses the state"] : [],
      unchecked: unproven.map((member) => {
        const why = skipped.includes(member) ? `${SKIP_KEYS} names it` : "give its key with --recovery-key";
        return `the member ${member.name} was not checked: ${why}`;
      }),
    };
  }
}

/** The members that get a new key. */
function writersOf({ members, skipped }: GroupFile): Member[] {
  const writers = members.filter((member) => !skipped.includes(member));
  if (writers.some(({ canUnwrap }) => canUnwrap)) return writers;
  const problem =
    writers.length === 0
      ? `${SKIP_KEYS} names every member of the key group`
      : "only recovery members would get the key, so nothing here could read what it writes";
  throw refusal(problem, "use at least one key_provider member, or set TOFUCRYPT_RECOVERY_KEY_FILE");
}

/** A member whose passphrase is not set is left out here. It is reported when a new key is made. */
async function withPassphrases(members: readonly Member[]): Promise<{ member: Member; passphrase: Secret }[]> {
  const found = members
    .filter(({ type }) => type === "pbkdf2")
    .map(async (member) => {
      const passphrase = await member.prepare().catch(() => undefined);
      return passphrase ? { member, passphrase } : [];
    });
  return (await Promise.all(found)).flat();
}
