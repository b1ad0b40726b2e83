import { createHash } from "node:crypto";
import { TofucryptError } from "../../core/errors.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { archiveOf } from "../../stores/archive.ts";
import type { StateRef } from "../reference.ts";

// Which part of a run `--shard` stands for. Every shard works this out alike, from the checkout alone.

export interface ShardNumber {
  /** Counted from 1. */
  readonly index: number;
  readonly count: number;
}

/** With fewer backends to a shard, one that has many workspaces would leave the other shards idle. */
const MIN_BACKENDS_PER_SHARD = 10;
const ANY_WORKSPACE = "tofucrypt-any-workspace";

/** Where a deployment keeps its remote states, as far as that is known without asking the backend. */
interface Address {
  /** The label of its state in the default workspace, or in the only one that it has. */
  readonly label: string;
  /** What the labels of its other workspaces begin and end with. */
  readonly others?: readonly [string, string] | undefined;
}

/** A large fleet is dealt out by deployment, so that a shard need not list the others. Else it is dealt out by state. */
export class Shard {
  readonly #number: ShardNumber | undefined;
  readonly #addresses: ReadonlyMap<Deployment, Address>;

  private constructor(number: ShardNumber | undefined, addresses: ReadonlyMap<Deployment, Address>) {
    this.#number = number;
    this.#addresses = addresses;
  }

  static async of(number: ShardNumber | undefined, deployments: readonly Deployment[]): Promise<Shard> {
    const addresses = new Map<Deployment, Address>();
    for (const deployment of number ? deployments : []) {
      const address = await addressOf(deployment);
      if (address) addresses.set(deployment, address);
    }
    const backends = new Set(Array.from(addresses.values(), ({ label }) => label));
    return new Shard(number, backends.size >= MIN_BACKENDS_PER_SHARD * (number?.count ?? 1) ? addresses : new Map());
  }

  /** Whether it has what goes by this name. */
  has(name: string): boolean {
    const { index = 1, count = 1 } = this.#number ?? {};
    return count === 1 || createHash("sha256").update(name).digest().readUInt32BE() % count === index - 1;
  }

  hasFile({ claim, group, slot }: StateRef): boolean {
    const isInBackend = claim.basis === "backend" && !slot?.store.onDisk;
    return this.has((isInBackend && this.addressOf(claim.deployment)) || group);
  }

  /** Undefined for a deployment whose states are dealt out one by one. */
  addressOf(deployment: Deployment): string | undefined {
    return this.#addresses.get(deployment)?.label;
  }

  /** Whether the states in this deployment's backend are all another shard's. */
  leavesOut(deployment: Deployment): boolean {
    const address = this.addressOf(deployment);
    return address !== undefined && !this.has(address);
  }

  /** Those of the `deployments` whose backends may name any of these files. */
  mayName(deployments: readonly Deployment[], labels: Iterable<string>): Deployment[] {
    const states = new Set(Array.from(labels, (label) => archiveOf(label) ?? label));
    const all = [...states];
    return deployments.filter((deployment) => {
      const { label, others } = this.#addresses.get(deployment) as Address;
      return (
        states.has(label) || (others && all.some((each) => each.startsWith(others[0]) && each.endsWith(others[1])))
      );
    });
  }
}

/** Undefined for a local backend, and for one that cannot be worked out. Every shard then looks at it. */
async function addressOf({ backend, inputs: { declared }, site }: Deployment): Promise<Address | undefined> {
  try {
    if (declared?.failure || site.localOnly || (await backend.type()) === "local") return undefined;
    const store = await backend.store();
    const labelIn = (workspace: string): string => store.label(store.stateOf(workspace));
    if (declared?.workspace) return { label: labelIn(declared.workspace) };
    const label = labelIn("default");
    try {
      const [start = "", ...rest] = labelIn(ANY_WORKSPACE).split(ANY_WORKSPACE);
      return rest.length > 0 ? { label, others: [start, rest.at(-1) as string] } : undefined;
    } catch (error) {
      // This backend has no other workspaces.
      if (error instanceof TofucryptError) return { label };
      throw error;
    }
  } catch (error) {
    if (error instanceof TofucryptError) return undefined;
    throw error;
  }
}
