import { about } from "../../core/errors.ts";
import { locate } from "../../inventory/finding/locate.ts";
import { findLock } from "../../operations/unlock.ts";
import { describeHolder } from "../../stores/lock-info.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, KEY_FLAGS, WRITE_FLAGS, YES_FLAG } from "../flags.ts";
import { requireConsent } from "../prompt.ts";
import { runFor } from "../run.ts";

export const unlock = defineCommand({
  name: "unlock",
  operands: "ID [LOCATION]",
  summary: "Remove a lock that a dead process left behind",
  flags: { ...YES_FLAG, ...KEY_FLAGS, ...BACKEND_FLAGS, ...WRITE_FLAGS },
  examples: [["unlock 4f1c9a52-77d0-4b1e-9c55-0d6a1f3e8b27", "The ID is in the message about the lock"]],

  async run(invocation) {
    const { flags, operands, terminal, signal } = invocation;
    const [id = "", location = "."] = operands;
    const state = await locate(await runFor(invocation, "reading"), location, "reading", invocation);
    try {
      const { holder, lift } = await findLock(state, id, invocation);
      terminal.note(`${state.label} is locked by ${describeHolder(holder)}`);
      if (flags["dry-run"]) return EXIT.findings;
      if (!flags.yes)
        await requireConsent(
          ["If that run is still going, removing its lock can damage the state. Remove it?"],
          signal,
        );
      await invocation.protect(lift);
    } catch (error) {
      throw about(state.label, error);
    }
    terminal.note("The lock was removed.");
    return EXIT.ok;
  },
});
