import { plainArgument } from "../config/decode.ts";
import { mergeEncryption } from "../config/encryption-block.ts";
import { envFunction } from "../config/env-function.ts";
import { nodeFiles } from "../config/files.ts";
import { parseFile } from "../config/folder.ts";
import { Scope } from "../config/scope.ts";
import { BlockSettings } from "../config/settings.ts";
import { about, configError } from "../core/errors.ts";
import type { NamedPath } from "../core/given-path.ts";
import { MAX_CONFIG_BYTES, MAX_GROUP_MEMBERS } from "../core/limits.ts";
import type { PluginContext, Plugins } from "../core/plugins.ts";
import { readWhole } from "../core/read-file.ts";
import type { Secret } from "../core/secret.ts";
import type { ProviderBlock } from "../core/settings.ts";
import { Setup } from "../engine/setup.ts";
import { MEMBER_NAME, RECOVERY } from "../format/key-group.ts";
import { type Attribute, type Block, errorAt, limitAt, references, where } from "../hcl/index.ts";
import { recoveryMember } from "./age.ts";
import { SKIP_KEYS } from "./errors.ts";
import { type Member, providerMember } from "./member.ts";

/** A group as this run sees it. */
export interface GroupFile {
  /** In the file's order. */
  readonly members: readonly Member[];
  /** Those of them that TOFUCRYPT_SKIP_KEYS names. A recovery member is always available, and so never among them. */
  readonly skipped: readonly Member[];
  /** The names of former members that a file may still list. */
  readonly retired: readonly string[];
}

/** A key provider's arguments are evaluated only when it is used. */
export async function readGroupFile(
  { path, label }: NamedPath,
  plugins: Plugins,
  context: PluginContext,
): Promise<GroupFile> {
  const body = parseFile(label, await readWhole(path, label, MAX_CONFIG_BYTES));
  const { blocks, attributes } = body.content({ attributes: ["retired"], blocks: { key_provider: 2, [RECOVERY]: 1 } });
  checkNames(blocks);
  const onlyEnv = async (): Promise<never> => {
    throw configError(
      `${label}: a group file cannot have variables or locals`,
      'take the value from the environment, with env("NAME")',
    );
  };
  const scope = new Scope({
    variable: onlyEnv,
    local: onlyEnv,
    workspace: "default",
    cwd: context.folder,
    files: nodeFiles(context.folder, context.env),
    functions: new Map([["env", envFunction(context.env)]]),
  });
  const providerBlocks = blocks.filter(({ type }) => type !== RECOVERY);
  const declared = mergeEncryption([{ content: () => ({ attributes: new Map(), blocks: providerBlocks }) }]);
  const { providers } = new BlockSettings(declared, scope);
  const setup = new Setup(plugins, context);
  const chained = new Set(providerBlocks.flatMap(chainedTo));

  const keyed = providerBlocks
    .map((block, i) => providerMember(nameOf(block), providers[i] as ProviderBlock, setup, context))
    .filter(({ name }) => !chained.has(name));
  const toSkip = (context.env[SKIP_KEYS] ?? "").split(/[\s,]+/);
  const skipped = keyed.filter(({ name }) => toSkip.includes(name));
  const recoveryKey =
    context.recoveryKey ?? (skipped.length === keyed.length ? await context.standbyRecoveryKey?.() : undefined);

  const members: Member[] = [];
  for (const block of blocks) {
    if (block.type === RECOVERY) members.push(await readRecovery(block, scope, recoveryKey));
    else members.push(...keyed.filter(({ name }) => name === nameOf(block)));
  }
  if (members.length > 0)
    return { members, skipped, retired: await readRetired(attributes.get("retired"), scope, keyed) };
  throw configError(
    `${label}: the key group has no member`,
    "add key_provider or recovery blocks, as in docs/recovery.md#the-group-file",
  );
}

/** A recovery member may keep its name when its recipient changes, since a file shows which recipient it has. */
async function readRetired(
  attribute: Attribute | undefined,
  scope: Scope,
  keyed: readonly Member[],
): Promise<string[]> {
  if (!attribute) return [];
  const { value } = await scope.evaluate(attribute.expression);
  const names = (plainArgument(attribute, value, { type: "strings" }) ?? []) as string[];
  if (!names.every((name) => MEMBER_NAME.test(name)))
    throw errorAt(attribute.at, "invalid member name", 'list the names of former members, as in retired = ["bob"]');
  const current = keyed.find(({ name }) => names.includes(name));
  if (!current) return names;
  throw errorAt(
    attribute.at,
    `${current.name} is retired, but is still a member and would get every new key`,
    "remove its block. If it has a new key, give that block another name",
  );
}

function nameOf({ labels }: Block): string {
  return labels.at(-1) as string;
}

function checkNames(blocks: readonly Block[]): void {
  const seen = new Map<string, Block>();
  for (const block of blocks) {
    const [name, { at }] = [nameOf(block), block];
    if (!MEMBER_NAME.test(name))
      throw errorAt(at, "invalid member name", "use up to 100 letters, digits, underscores and hyphens");
    const earlier = seen.get(name);
    if (earlier)
      throw errorAt(
        at,
        `two members are called ${name}: the first is at ${where(earlier.at)}`,
        "rename one, so that TOFUCRYPT_SKIP_KEYS can tell them apart",
      );
    if (seen.set(name, block).size > MAX_GROUP_MEMBERS)
      throw limitAt(at, `the key group has more than the limit of ${MAX_GROUP_MEMBERS} members`);
  }
}

/** A provider that feeds another's `chain` is part of that member, and no member of its own. */
function chainedTo({ body }: Block): string[] {
  const chain = body.content({ attributes: ["chain"], partial: true }).attributes.get("chain");
  const found = chain ? references(chain.expression) : [];
  return found.flatMap(({ root, path }) => (root === "key_provider" && path[1] ? [path[1].name] : []));
}

async function readRecovery(block: Block, scope: Scope, recoveryKey: Secret | undefined): Promise<Member> {
  const attribute = block.body.content({ attributes: ["age"] }).attributes.get("age");
  if (!attribute)
    throw errorAt(
      block.at,
      "the argument age is required",
      'set age = "age1...", the public key that `age-keygen` prints',
    );
  const { value } = await scope.evaluate(attribute.expression);
  const member = recoveryMember(
    nameOf(block),
    (plainArgument(attribute, value, { type: "string" }) as string).trim(),
    recoveryKey,
  );
  await member.prepare().catch((error) => Promise.reject(about(where(attribute.at), error)));
  return member;
}
