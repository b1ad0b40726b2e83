import { lockWithId } from "../../api/states.ts";
import { defineCommand, EXIT } from "../command.ts";
import { BACKEND_FLAGS, KEY_FLAGS, WRITE_FLAGS, YES_FLAG } from "../flags.ts";
import { consent } from "../prompt.ts";
import { optionsFor } from "../run.ts";

export const unlock = defineCommand({
  name: "unlock",
  operands: "ID [LOCATION]",
  summary: "Remove a lock that a dead process left behind",
  flags: { ...YES_FLAG, ...KEY_FLAGS, ...BACKEND_FLAGS, ...WRITE_FLAGS },
  examples: [["unlock 4f1c9a52-77d0-4b1e-9c55-0d6a1f3e8b27", "The ID is in the message about the lock"]],

  async run(invocation) {
    const { flags, operands, terminal, signal } = invocation;
    const [id = "", location = "."] = operands;
    const lock = await lockWithId(id, location, await optionsFor(invocation, "reading"));
    terminal.note(`${lock.location} is locked by ${lock.holder}`);
    if (flags["dry-run"]) return EXIT.findings;
    if (!flags.yes)
      await consent(["If that run is still going, removing its lock can damage the state. Remove it?"], signal);
    await lock.lift();
    terminal.note("The lock was removed.");
    return EXIT.ok;
  },
});
