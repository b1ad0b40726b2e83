import { scrub as start } from "../../api/folders.ts";
import type { ScrubResult, ScrubSummary } from "../../operations/scrub.ts";
import { runBatch } from "../batch.ts";
import { plural, tally } from "../batch-output.ts";
import { defineCommand } from "../command.ts";
import {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FINDING_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  KEY_VERSION_FLAG,
  ONLY_KEY_FLAG,
  SAME_KEY_FLAG,
  toggle,
  valued,
  WRITE_FLAGS,
  wholeNumber,
  YES_FLAG,
} from "../flags.ts";
import { requirePerson } from "../prompt.ts";
import { optionsFor } from "../run.ts";

export const scrub = defineCommand({
  name: "scrub",
  operands: "[LOCATION...]",
  summary: "Replace old versions that are plaintext, or under an old key, with encrypted copies",
  flags: {
    keep: valued(
      "Archive only the newest N exposed versions of each state, and delete the older ones",
      wholeNumber("--keep"),
    ),
    "discard-unreadable": toggle("Delete the old versions that none of the given keys opens, and keep no copy"),
    ...YES_FLAG,
    ...JSON_FLAG,
    ...KEY_FLAGS,
    ...ONLY_KEY_FLAG,
    ...KEY_VERSION_FLAG,
    ...FINDING_FLAGS,
    ...SAME_KEY_FLAG,
    ...FROM_FLAGS,
    ...BACKEND_FLAGS,
    ...WRITE_FLAGS,
    ...BATCH_FLAGS,
  },
  examples: [
    ["scrub --dry-run", "Which versions are plaintext, or need an old key?"],
    ["scrub --yes --from-passphrase-file old.txt", "Archive them under today's key, then delete them"],
  ],

  async run(invocation) {
    const { flags, operands } = invocation;
    const dryRun = flags["dry-run"] === true;
    if (!dryRun && !flags.yes) requirePerson();
    const options = {
      ...(await optionsFor(invocation, dryRun ? "reading" : "writing")),
      keep: flags.keep,
      discardUnreadable: flags["discard-unreadable"],
      onlyKeys: flags["only-key"],
      locations: operands.length > 0 ? operands : undefined,
    };
    const nameOf = ({ location, version }: ScrubResult): string =>
      version === null ? location : `${location}@${version}`;
    const isChange = ({ outcome }: ScrubResult): boolean => outcome !== "kept" && outcome !== "failed";
    const { status } = await runBatch<ScrubResult, ScrubSummary>(invocation, options, {
      start,
      nameOf,
      isChange,
      line: (result, isForeseen) =>
        isChange(result) ? `${isForeseen ? "would be " : ""}${result.outcome}  ${nameOf(result)}` : undefined,
      lastLines: ({ versions, counts, notReached, findings }) => [
        `${dryRun ? "Dry run, nothing was changed. " : ""}${tally(versions, counts, "old version")}`,
        ...(notReached > 0 ? [`Not reached: ${plural(notReached, "state")}.`] : []),
        ...(findings.some(({ code, level }) => code === "version-survives" && level === "stop")
          ? ["Some copies survive, so the backend is not clean yet."]
          : []),
      ],
      question(changes) {
        const lost = changes.filter(({ outcome }) => outcome === "discarded").length;
        const older = changes.filter(({ noCopy }) => noCopy).length - lost;
        const archived = changes.filter(({ outcome }) => outcome === "archived").length;
        return [
          ...(lost > 0 ? [`${plural(lost, "old version")} that no given key opens will be deleted with no copy.`] : []),
          ...(older > 0 ? [`${plural(older, "old version")} beyond --keep will be deleted with no copy.`] : []),
          `Archive ${archived}, and then delete for good ${plural(changes.length, "exposed old version")}?`,
        ];
      },
    });
    return status;
  },
});
