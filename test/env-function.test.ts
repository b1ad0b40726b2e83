import { test } from "node:test";
import { assertRefused, folderWith, tofucrypt } from "./support/run.ts";
import { passphraseMethod, target, terraform } from "./support/samples.ts";

for (const [name, hint] of [
  ...["env", "get_env", "getenv"].map((name) => [name, /hint: .*TF_VAR_/]),
  ["environ_x", /hint: docs\/configuration.md/],
]) {
  test(`the error for ${name}() says what to do`, async () => {
    const main = terraform(passphraseMethod("main", `${name}("PASSPHRASE")`) + target("state", ["main"]));
    const result = await tofucrypt(["check"], { cwd: folderWith({ "main.tf": main }) });
    assertRefused(result, 1, new RegExp(`no function named ${name}\\n${hint.source}`));
  });
}
