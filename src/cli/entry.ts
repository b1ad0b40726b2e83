import { COMMANDS_BY_JOB } from "./commands/index.ts";
import { main } from "./main.ts";

void main(COMMANDS_BY_JOB);
