import { discover } from "../../inventory/finding/discover.ts";
import { type ScrubResult, scrub as scrubVersions } from "../../operations/scrub.ts";
import { batchExit, plural, printFailure, tally } from "../batch-output.ts";
import { defineCommand } from "../command.ts";
import {
  BACKEND_FLAGS,
  BATCH_FLAGS,
  FROM_FLAGS,
  JSON_FLAG,
  KEY_FLAGS,
  KEY_VERSION_FLAG,
  SAME_KEY_FLAG,
  toggle,
  WRITE_FLAGS,
  YES_FLAG,
} from "../flags.ts";
import { foresee } from "../foresee.ts";
import { isInteractive, requireConsent } from "../prompt.ts";
import { runFor, writeCall } from "../run.ts";

export const scrub = defineCommand({
  name: "scrub",
  operands: "[LOCATION...]",
  summary: "Replace old versions that are plaintext, or under an old key, with encrypted copies",
  flags: {
    "discard-unreadable": toggle("Delete the old versions that none of the given keys opens, and keep no copy"),
    ...YES_FLAG,
    ...JSON_FLAG,
    ...KEY_FLAGS,
    ...KEY_VERSION_FLAG,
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
    const { flags, operands, terminal, signal } = invocation;
    const dryRun = flags["dry-run"] === true;
    const run = await runFor(invocation, dryRun ? "reading" : "writing");
    const discovery = await discover(run, operands.length > 0 ? operands : ["."], {
      ...flags,
      deleted: true,
      signal,
    });
    const { concurrency, "discard-unreadable": discardUnreadable } = flags;
    const command = ["scrub", ...(discardUnreadable ? ["--discard-unreadable"] : [])];
    const options = { ...writeCall(invocation, command), concurrency, discardUnreadable };
    if (!dryRun && !flags.yes) {
      const doubts = isInteractive()
        ? await foresee(terminal, scrubVersions(discovery, { ...options, dryRun: true }))
        : [];
      const question = `Archive, and then delete for good, the exposed old versions of ${plural(discovery.refs.length, "file")}?`;
      const loss = discardUnreadable ? ["Old versions that no given key opens will be deleted with no copy."] : [];
      await requireConsent([...doubts, ...loss, question], signal);
    }

    return invocation.protect(async () => {
      const results: ScrubResult[] = [];
      for await (const result of scrubVersions(discovery, options)) {
        if (flags.json) await terminal.json(result);
        if (result.type === "summary") {
          for (const warning of result.warnings) terminal.warn(warning);
          const total = `${dryRun ? "Dry run, nothing was changed. " : ""}${tally(result.versions, result.counts, "old version")}`;
          if (!flags.json && !terminal.quiet) await terminal.lines([total]);
          break;
        }
        const { location, version, outcome, survives, error } = result;
        const name = version === null ? location : `${location}@${version}`;
        results.push(result);
        if (error) printFailure(terminal, name, error);
        else if (!flags.json && !terminal.quiet && outcome !== "kept")
          await terminal.lines([`${dryRun ? "would be " : ""}${outcome}  ${name}`]);
        if (survives) terminal.warn(`${name} is not gone yet: it is still kept by ${survives}`);
      }
      const codes = results.flatMap(({ error }) => error?.code ?? []);
      return batchExit(codes, dryRun && results.some(({ outcome }) => outcome !== "kept"));
    });
  },
});
