import { toUtf8 } from "../core/bytes.ts";
import type { Concern } from "../core/findings.ts";
import type { Call, GroupCheck } from "../core/plugins.ts";
import { isUnencrypted, type TargetName } from "../core/settings.ts";
import type { Plaintext } from "../format/recognise.ts";
import type { Engine } from "./engine.ts";
import { rethrowAbout } from "./keys.ts";
import { makeSealer } from "./sealer.ts";
import { providersOf } from "./setup.ts";

export interface CheckedTarget {
  readonly name: TargetName;
  readonly enforced: boolean;
  /** The primary method, then its fallbacks, each with the providers that feed it and the members of its key group. */
  readonly methods: readonly { address: string; keyProviders: readonly string[]; members?: GroupCheck["members"] }[];
}

export interface CheckReport {
  readonly targets: readonly CheckedTarget[];
  readonly warnings: readonly string[];
  /** The methods, and the members of key groups, that encrypted and decrypted a sample. */
  readonly roundTrips: readonly string[];
}

/** A state with nothing in it, for trying a key. */
export const SAMPLE: Plaintext = {
  kind: "state",
  serial: undefined,
  lineage: undefined,
  bytes: toUtf8('{"version":4,"terraform_version":"1.7.0"}'),
};

/** Evaluates and validates every method that a target uses. Only `keys` makes it run programs or contact services. */
export async function check(
  engine: Engine,
  options: Call & { keys?: boolean | undefined },
): Promise<Omit<CheckReport, "warnings"> & { concerns: Concern[] }> {
  const { settings, setup } = engine;
  if (settings.targetNames.length === 0) await engine.requireTarget("state");
  const targets: CheckedTarget[] = [];
  const used = new Set<string>();
  const concerns = [
    ...[...(await plaintextWrites(engine)), ...(await advice(engine))].map(weakness),
    ...(await unsafeChains(engine)),
  ];
  const roundTrips: string[] = [];
  const groups = new Map<string, GroupCheck>();

  for (const name of settings.targetNames) {
    const { enforced, methods } = await engine.requireTarget(name);
    if (name !== "state" && name !== "plan" && methods.some(isUnencrypted))
      concerns.push(weakness("remote_state_data_sources has an unencrypted method; `audit` says when it can go"));
    const nodes = [];
    for (const method of methods) nodes.push(await setup.method(method));
    for (const node of nodes.filter(({ block }) => !used.has(block.address))) {
      const providers = [...providersOf(node, "encryption"), ...providersOf(node, "decryption")];
      for (const { block, instance } of new Set(providers)) {
        const group = used.has(block.address)
          ? undefined
          : await instance.checkMembers?.(options).catch(rethrowAbout(block.address));
        if (!group) continue;
        groups.set(block.address, group);
        for (const warning of group.warnings) concerns.push(weakness(`${block.address}: ${warning}`));
        for (const why of group.unchecked)
          concerns.push({ code: "member-unchecked", message: `${block.address}: ${why}` });
        roundTrips.push(...group.proven.map((member) => `the member ${member} of ${block.address}`));
      }
      for (const { block } of [node, ...providers]) used.add(block.address);
      if (!options.keys || node.impure || node.block.type === "unencrypted") continue;
      await (await makeSealer(node, options)).seal(SAMPLE);
      roundTrips.push(node.block.address);
    }
    const described = nodes.map((node) => {
      const blocks = providersOf(node, "encryption").map(({ block }) => block);
      const members = blocks.map((block) => groups.get(block.address)?.members).find(Boolean);
      return {
        address: node.block.address,
        keyProviders: blocks.map(({ address }) => address),
        ...(members && { members }),
      };
    });
    targets.push({ name, enforced, methods: described });
  }
  for (const block of [...settings.providers, ...settings.methods]) {
    if (!used.has(block.address)) concerns.push(weakness(`no target uses ${block.address}, so it was not checked`));
  }
  return { targets, concerns, roundTrips };
}

/**
 * OpenTofu does not check what a provider feeds into a `chain`, and only a key group always feeds it a secret. A
 * fallback counts too, since whoever writes a file chooses which method opens it.
 */
export async function unsafeChains({ settings, setup }: Engine): Promise<Concern[]> {
  const messages = new Set<string>();
  for (const name of settings.targetNames) {
    // A block that cannot be evaluated opens nothing, and is reported where it is needed.
    for (const method of (await settings.target(name).catch(() => undefined))?.methods ?? []) {
      const node = await setup.method(method).catch(() => undefined);
      const chain = node ? providersOf(node, "decryption") : [];
      const at = chain.findIndex(({ instance }, i) => i > 0 && !instance.checkMembers);
      const [consumer, source] = [chain[at - 1]?.block.address, chain[at]?.block.address];
      if (source)
        messages.add(`${consumer} takes its key from ${source} through a chain, which OpenTofu does not guard`);
    }
  }
  const hint =
    "give the method the first key provider of the chain directly, and migrate with the old block in --from-config";
  return Array.from(messages, (message) => ({ code: "unsafe-chain", message, hint }));
}

export function weakness(message: string): Concern {
  return { code: "weak-configuration", message };
}

/** What OpenTofu will write in plaintext, although the block encrypts something. */
export async function plaintextWrites({ settings }: Engine): Promise<string[]> {
  const targets = { state: await settings.target("state"), plan: await settings.target("plan") };
  const lines = Object.entries(targets).flatMap(([name, target]) =>
    target && isUnencrypted(target.methods[0])
      ? `the primary method for ${name} is unencrypted, so it is written in plaintext`
      : [],
  );
  if (targets.state && !targets.plan) lines.push("states are encrypted but plans are not, and a plan holds the state");
  if (targets.plan && !targets.state) lines.push("plans are encrypted but states are not");
  return lines;
}

/** Warns of settings that are needed only during a change of keys. */
export async function advice({ settings, setup }: Engine): Promise<string[]> {
  const lines: string[] = [];
  for (const name of ["state", "plan"] as const)
    if ((await settings.target(name))?.methods.slice(1).some(isUnencrypted))
      lines.push(`${name} has an unencrypted fallback; remove it once everything is migrated`);
  for (const block of settings.providers.filter(({ type }) => type === "external")) {
    const retired = await setup
      .provider(block)
      .then(({ instance }) => instance.retiredMembers?.())
      .catch(() => undefined);
    if (retired?.length)
      lines.push(
        `${block.address} has retired members (${retired.join(", ")}), who can still write states; take that line out once everything is migrated and scrubbed`,
      );
  }
  return lines;
}
