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
import type { ProviderBlock } from "../core/settings.ts";
import { Setup } from "../engine/setup.ts";
import { MEMBER_NAME, RECOVERY } from "../format/key-group.ts";
import { type Block, errorAt, limitAt, references, where } from "../hcl/index.ts";
import { recoveryMember } from "./age.ts";
import { type Member, providerMember } from "./member.ts";

/** The members of a group file, in its order. A key provider's arguments are evaluated only when it is used. */
export async function readMembers(
  { path, label }: NamedPath,
  plugins: Plugins,
  context: PluginContext,
): Promise<Member[]> {
  const body = parseFile(label, await readWhole(path, label, MAX_CONFIG_BYTES));
  const { blocks } = body.content({ blocks: { key_provider: 2, [RECOVERY]: 1 } });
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

  const members: Member[] = [];
  for (const block of blocks) {
    const name = nameOf(block);
    if (block.type === RECOVERY) members.push(await readRecovery(block, scope, context));
    else if (!chained.has(name))
      members.push(providerMember(name, providers[providerBlocks.indexOf(block)] as ProviderBlock, setup, context));
  }
  if (members.length > 0) return members;
  throw configError(
    `${label}: the key group has no member`,
    "add key_provider or recovery blocks; docs/key-groups.md has an example",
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

async function readRecovery(block: Block, scope: Scope, { recoveryKey }: PluginContext): Promise<Member> {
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
