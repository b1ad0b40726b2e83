import { COMMANDS } from "./commands/index.ts";
import { main } from "./main.ts";

void main(COMMANDS);
