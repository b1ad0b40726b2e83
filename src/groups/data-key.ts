import { createHmac, hkdfSync, timingSafeEqual } from "node:crypto";
import type { Call, KeyCall, PluginContext } from "../core/plugins.ts";
import { Secret } from "../core/secret.ts";
import { FileKeys } from "../engine/keys.ts";
import {
  findMember,
  GROUP_VERSION,
  macInput,
  nameOf,
  type StoredGroup,
  type StoredMember,
  writeGroup,
} from "../format/key-group.ts";
import { type Answer, askAll, askInTurn } from "./answers.ts";
import { altered, groupError, named, SKIP_KEYS } from "./errors.ts";
import { DATA_KEY_BYTES, type Member, type Unwrapped } from "./member.ts";

// A file's data key is random, and each member wraps it. A MAC under that key covers the list of what they made.
//
// So nobody without the data key can change another member's entry. And the MAC commits the file to one key, which
// AES-GCM alone does not: two members cannot be given two keys, under which one ciphertext has two contents.

const MAC_KEY_LABEL = "tofucrypt key group 2 mac";

type Timed = Call & { readonly limitMs?: number | undefined };

/** A fresh data key, wrapped for every one of the members or for none. */
export async function wrapNewKey(
  members: readonly Member[],
  { primitives }: PluginContext,
  { signal, limitMs }: Timed,
): Promise<{ key: Secret; meta: Uint8Array }> {
  const key = new Secret(primitives.randomBytes(DATA_KEY_BYTES));
  const roster = { version: GROUP_VERSION, members } as const;
  const answers = await askAll(members, {
    signal,
    limitMs,
    ask: async (member, call) => ({ ...nameOf(member), ...(await member.wrap(key, roster, call)) }),
  });
  const entries = answers.flatMap(({ value }) => value ?? []);
  if (entries.length < members.length) throw notEveryMember(answers);
  return { key, meta: writeGroup(entries, macOf(entries, key)) };
}

/** A key that does not fit the file's MAC counts as a failure. The members share one limit on key derivation. */
export function unwrapKey(
  members: readonly Member[],
  group: StoredGroup,
  { signal, limitMs, everyMember, oldPassphrases }: Timed & KeyCall,
): Promise<Answer<Unwrapped>[]> {
  let fileKeys: FileKeys | undefined;
  return (everyMember ? askAll : askInTurn)(members, {
    signal,
    limitMs,
    async ask(member, call) {
      fileKeys ??= new FileKeys({ ...call, oldPassphrases });
      const unwrapped = await member.unwrap(findMember(member, group.members) as StoredMember, group, fileKeys);
      if (!fitsMac(group, unwrapped.dataKey)) throw altered("the file's list of members does not fit its MAC");
      return unwrapped;
    },
  });
}

function macOf(members: readonly StoredMember[], dataKey: Secret): Uint8Array {
  const macKey = hkdfSync("sha256", dataKey.reveal(), "", MAC_KEY_LABEL, 32);
  return createHmac("sha256", new Uint8Array(macKey)).update(macInput(members)).digest();
}

/** Version 1 has no MAC. A later file cannot pose as one, since every entry is bound to its version. */
function fitsMac({ version, members, mac }: StoredGroup, dataKey: Secret): boolean {
  if (version === 1) return true;
  const expected = macOf(members, dataKey);
  return mac?.length === expected.length && timingSafeEqual(mac, expected);
}

function notEveryMember(answers: readonly Answer<unknown>[]): Error {
  const failed = answers.filter(({ error }) => error);
  const members = failed.map(({ member }) => member);
  const { code = "service", hint } = failed[0]?.error ?? {};
  const skip = `to let tofu go on without ${failed.length > 1 ? "them" : "it"}, set ${SKIP_KEYS}=${members.map(({ name }) => name)}, and run \`tofucrypt migrate\` afterwards`;
  const canGoOn = answers.some(({ member, error }) => !error && member.canUnwrap);
  const message = `a new key needs every member of the key group, and ${named(members)} failed`;
  return groupError(code, message, failed, [hint, canGoOn && skip].filter(Boolean).join(";\n"));
}
