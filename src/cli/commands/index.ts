import type { CommandsByJob } from "../command.ts";
import { audit } from "./audit.ts";
import { backup, restoreBackup } from "./backup.ts";
import { check } from "./check.ts";
import { decrypt } from "./decrypt.ts";
import { diff } from "./diff.ts";
import { encrypt } from "./encrypt.ts";
import { exec } from "./exec.ts";
import { history } from "./history.ts";
import { init } from "./init.ts";
import { inspect } from "./inspect.ts";
import { keyAdd, keyList, keyRemove, keyUse } from "./key.ts";
import { keyGroup } from "./key-group.ts";
import { list } from "./list.ts";
import { output } from "./output.ts";
import { push, restore } from "./push.ts";
import { migrate, rotate } from "./rewrite.ts";
import { scrub } from "./scrub.ts";
import { show } from "./show.ts";
import { unlock } from "./unlock.ts";

/** In the order that `--help` lists them. */
export const COMMANDS_BY_JOB: CommandsByJob = {
  "Set up": [init, check, list],
  "Change keys in the configuration": [keyAdd, keyUse, keyRemove, keyList],
  "Encrypt every state, and prove it": [migrate, rotate, scrub, audit],
  "Read a plan or state": [show, diff, output, inspect],
  "Work on one file": [decrypt, encrypt, exec],
  Recover: [history, restore, push, backup, restoreBackup, unlock],
  "Run by tofu": [keyGroup],
};
