import type { TargetName } from "../../core/settings.ts";
import { nameOfReader } from "../../inventory/owning/readers.ts";
import { subjectOf } from "../../inventory/reference.ts";
import { wouldFail } from "../../preflight/checks/tofu.ts";
import { type Home, isEditable, isPlaintext, ownKeys } from "./home.ts";
import type { Raised } from "./readers.ts";
import type { Survey } from "./survey.ts";

/** The stops for `key use plaintext`, and notes on what it leaves to do. */
export function wayBackConcerns(fleet: Survey): Raised[] {
  return [...lockedOutBefore(fleet), ...fleet.owners.flatMap(blockInTf)];
}

/**
 * After this step, an apply writes plaintext. Jobs that still run the commit before it share that state, so they must
 * accept plaintext already. A state on disk belongs to one checkout, which has no other commit running beside it.
 */
function lockedOutBefore({ states, links, owners }: Survey): Raised[] {
  const switching = owners.filter(({ change }) => change.chains.has("state"));
  const homeOf = new Map(switching.flatMap((home) => home.deployments.map((each) => [each, home] as const)));
  const refusing = links.filter(({ home, reader }) => home && !readsPlaintext(home, reader.target, "remote:"));
  return [...states.keys()].flatMap((ref): Raised[] => {
    const home = homeOf.get(ref.claim.deployment);
    if (!home || ref.slot?.store.onDisk) return [];
    const link = refusing.find(({ owner }) => owner?.ref === ref);
    const who = readsPlaintext(home, "state") ? link && nameOfReader(link.reader) : "its module";
    if (!who) return [];
    const message = `${who} refuses plaintext today, so a job on this commit would fail once the next one is applied`;
    return [[wouldFail(message, "run `tofucrypt key add plaintext`, and merge that first"), subjectOf(ref)]];
  });
}

/** Before the change, by the first of these targets that has a block. With no block, OpenTofu reads plaintext. */
function readsPlaintext({ ring }: Home, ...targets: TargetName[]): boolean {
  return (
    targets
      .map((target) => ring.chains.get(target))
      .find((chain) => chain?.length)
      ?.some(isPlaintext) ?? true
  );
}

function blockInTf(home: Home): Raised[] {
  const { place, deployments } = home;
  if (!isEditable(place) || !place.path.endsWith(".tf") || ownKeys(home).length === 0) return [];
  const message = "its encryption block is in a .tf file, where Terraform refuses it";
  const hint = "`tofucrypt key remove` takes the block out with its last key";
  return deployments.map(({ name }) => [
    { code: "left-as-is", message, hint },
    { location: name, deployment: name },
  ]);
}
