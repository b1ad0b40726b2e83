import { test } from "node:test";
import { assertRefused, folderWith, tofucrypt } from "./support/run.ts";
import { terraform } from "./support/samples.ts";

test("a group file with bare CR line ends, or with colour codes, gets a hint that names the cause", async () => {
  const group = '# Ours\nkey_provider "pbkdf2" "ci" {\npassphrase = env("P")\n}\n';
  const block = terraform(`key_provider "external" "main" { command = ["tofucrypt", "key-group", "keys.hcl"] }
    method "aes_gcm" "main" { keys = key_provider.external.main }
    state { method = method.aes_gcm.main }`);
  for (const [text, cause] of [
    [group.replaceAll("\n", "\r"), /lines end in LF or CRLF/],
    [`\x1b[1m${group}`, /remove the colour codes/],
  ]) {
    const cwd = folderWith({ "main.tf": block, "keys.hcl": text });
    assertRefused({ ...(await tofucrypt(["check", "--keys"], { cwd })), out: "" }, 1, cause);
  }
});
