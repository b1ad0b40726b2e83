import { test } from "node:test";
import { assertRefused, folderWith, ok, tofucrypt } from "./support/run.ts";
import { keyed, state, terraform } from "./support/samples.ts";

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

test("a comment that swallows the lines after bare carriage returns is named, in every kind of file", async () => {
  for (const [name, text] of [
    ["main.tf", `# Ours\n${keyed(1)}`],
    ["main.tf", `\ufeff// Ours\n\n${keyed(1)}`],
    ["terraform.tfvars", 'a = 1 # Ours\nb = "canary"\n'],
    ["tofucrypt.hcl", '# Ours\ndeployment "a" {\ndir = "."\n}\n'],
  ]) {
    const cwd = folderWith({ "main.tf": keyed(1), [name]: text.replaceAll("\n", "\r") });
    assertRefused(
      { ...(await tofucrypt(["check"], { cwd })), out: "" },
      1,
      RegExp(`${name}:1:\\d+: a carriage return`),
    );
  }
  const cwd = folderWith({ "main.tf": `# One\r# two\r\r\n${keyed(1)}`.replaceAll("{\n", "{ # a\r\n"), s: state() });
  await ok(tofucrypt(["encrypt", "s"], { cwd }));
});
