import { inspect } from "./commands/inspect.ts";
import { main } from "./main.ts";

// For `inspect` and `--version`, which read no configuration and should not wait for the code that does.
void main({ Read: [inspect] });
