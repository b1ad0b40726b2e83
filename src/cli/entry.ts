import type { CommandsByJob } from "./command.ts";
import { main } from "./main.ts";

/** `tofu` starts `key-group` for every key, and scripts start `decrypt` for every file, so each loads only its own code. */
async function commandsFor(name: string | undefined): Promise<CommandsByJob> {
  if (name === "key-group") return { "Run by tofu": [(await import("./commands/key-group.ts")).keyGroup] };
  if (name === "decrypt") return { "Work on one file": [(await import("./commands/decrypt.ts")).decrypt] };
  return (await import("./commands/index.ts")).COMMANDS_BY_JOB;
}

/** The garbage that may pile up between two collections: this much, or this share of a large heap. */
const SLACK = { bytes: 32 * 2 ** 20, percent: 20 };

/**
 * On a large machine, V8 lets the heap grow to four times what is in use before it collects. This limits that in a long
 * run. It waits until the code is loaded, since the executable's bytecode is valid only under the default flags.
 */
async function collectSooner(): Promise<void> {
  const { getHeapStatistics, setFlagsFromString } = await import("node:v8");
  const percent = Math.ceil((100 * SLACK.bytes) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.max(percent, SLACK.percent)}`);
}

setInterval(collectSooner, 2000).unref();
void commandsFor(process.argv[2]).then(main);
