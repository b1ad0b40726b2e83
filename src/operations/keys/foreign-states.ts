import { ALIAS } from "../../config/encryption-block.ts";
import { hclLiteral } from "../../config/literal.ts";
import { usageError } from "../../core/errors.ts";
import { globMatcher } from "../../core/glob.ts";
import type { Plugins } from "../../core/plugins.ts";
import { listed } from "../../deployments/deployments.ts";
import { chainOf, plaintextMethod, setChain } from "./home.ts";
import { type KeyRequest, type NewKey, newKey } from "./new-key.ts";
import { methodFor } from "./steps.ts";
import type { Link, Survey } from "./survey.ts";

// `key add --readers-of`. The owner of these states is in another repository, so the user says what its key is.

/** The owner's key under a name that is free here, such as platform_main, with the owner's name as its alias. */
export async function foreignKey(request: KeyRequest, glob: string, plugins: Plugins): Promise<NewKey> {
  const words = glob.replace(/[*?[{].*/s, "").match(/[A-Za-z][\w-]*/g) ?? [];
  const owner = words.findLast((word) => !/^(terraform|tf|tfstate)$/.test(word)) ?? "other";
  const key = await newKey({ ...request, name: `${owner}_${request.name}` }, plugins);
  if (!key)
    throw usageError("--readers-of needs --key-provider", "give the arguments that the owner gave to `key add`");
  const alias = key.values[ALIAS] ?? hclLiteral(`key_provider.${key.type}.${request.name}`);
  return { ...key, values: { ...key.values, [ALIAS]: alias } };
}

/** The data sources that read a state outside the run, where there is a `glob` only those whose state matches it. */
export function foreignLinks({ links }: Survey, glob: string | undefined): Link[] {
  const all = links.filter(({ home, owner }) => home && !owner);
  if (glob === undefined) return all;
  const matches = globMatcher(glob);
  const matching = all.filter(({ reader }) => matches(reader.state));
  if (matching.length > 0) return matching;
  throw usageError(
    "--readers-of matches no state that is read from outside this run",
    all.length > 0
      ? `there are ${listed(all.map(({ reader }) => ({ name: reader.state })))}`
      : "`tofucrypt list` shows what each deployment reads",
  );
}

/** The key becomes the last fallback of each data source, which goes on reading whatever it reads today. */
export async function giveForeignKey(links: readonly Link[], key: NewKey): Promise<void> {
  for (const home of new Set(links.flatMap((link) => link.home ?? []))) {
    const method = await methodFor(home, key);
    // OpenTofu refuses two methods with one metadata name in a chain.
    const isNamesake = (other: string): boolean =>
      home.ring.keys.get(other)?.metaKeys.some((name) => hclLiteral(name) === key.values[ALIAS]) ?? false;
    for (const { reader } of links.filter((link) => link.home === home)) {
      const inherited = chainOf(home, "remote:")?.filter((other) => !isNamesake(other));
      const chain = chainOf(home, reader.target) ?? inherited ?? [plaintextMethod(home)];
      if (!chain.includes(method)) setChain(home, reader.target, [...chain, method]);
    }
  }
}
