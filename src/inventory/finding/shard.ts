import { createHash } from "node:crypto";
import type { Deployment } from "../../deployments/deployment.ts";
import { type Address, addressOf, mayNameAny } from "../owning/addresses.ts";
import type { StateRef } from "../reference.ts";

// Which part of a run `--shard` stands for. Every shard works this out alike, from the checkout alone.

export interface ShardNumber {
  /** Counted from 1. */
  readonly index: number;
  readonly count: number;
}

/** With fewer backends to a shard, one that has many workspaces would leave the other shards idle. */
const MIN_BACKENDS_PER_SHARD = 10;

/** Whether a shard has what goes by this name. */
export function shardHas({ index, count }: ShardNumber, name: string): boolean {
  return count === 1 || createHash("sha256").update(name).digest().readUInt32BE() % count === index - 1;
}

/** Whether a fleet with so many deployments is split by deployment. A smaller one is split by state. */
export function isLarge(deployments: number, { count }: ShardNumber): boolean {
  return deployments >= MIN_BACKENDS_PER_SHARD * count;
}

/**
 * In a large fleet, a deployment's states all go to one shard, which need not list the other backends. A Terragrunt
 * unit goes by its folder's name, which is known without running it, and any other deployment by its state's address.
 */
export class Shard {
  readonly #number: ShardNumber;
  readonly #units: ReadonlySet<string>;
  readonly #addresses: ReadonlyMap<Deployment, Address>;

  private constructor(number: ShardNumber, units: ReadonlySet<string>, addresses: ReadonlyMap<Deployment, Address>) {
    this.#number = number;
    this.#units = units;
    this.#addresses = addresses;
  }

  /** `units` are the folders of those that go by name. */
  static async of(
    number: ShardNumber | undefined,
    deployments: readonly Deployment[],
    units: ReadonlySet<string>,
  ): Promise<Shard> {
    if (!number) return new Shard({ index: 1, count: 1 }, units, new Map());
    const [ofUnits, ofOthers] = [new Map<Deployment, Address>(), new Map<Deployment, Address>()];
    for (const deployment of deployments) {
      const address = await addressOf(deployment);
      if (address) (units.has(deployment.folder.path) ? ofUnits : ofOthers).set(deployment, address);
    }
    const backends = new Set(Array.from(ofOthers.values(), ({ label }) => label));
    return new Shard(number, units, new Map([...ofUnits, ...(isLarge(backends.size, number) ? ofOthers : [])]));
  }

  has(name: string): boolean {
    return shardHas(this.#number, name);
  }

  hasFile({ claim: { basis, deployment }, group, slot }: StateRef): boolean {
    const isInBackend = basis === "backend" && !slot?.store.onDisk;
    return this.has(this.#unitName(deployment) ?? ((isInBackend && this.addressOf(deployment)) || group));
  }

  /** Undefined for a deployment that every shard lists. */
  addressOf(deployment: Deployment): string | undefined {
    return this.#addresses.get(deployment)?.label;
  }

  /** Whether the states in this deployment's backend are all another shard's. */
  leavesOut(deployment: Deployment): boolean {
    const address = this.addressOf(deployment);
    return address !== undefined && !this.has(this.#unitName(deployment) ?? address);
  }

  #unitName({ folder }: Deployment): string | undefined {
    return this.#units.has(folder.path) ? folder.name : undefined;
  }

  /** Those of the `deployments` whose backends may name any of these files. */
  mayName(deployments: readonly Deployment[], labels: Iterable<string>): Deployment[] {
    const mayName = mayNameAny(labels);
    return deployments.filter((deployment) => mayName(this.#addresses.get(deployment) as Address));
  }
}
