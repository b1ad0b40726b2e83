import assert from "node:assert/strict";
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { EXTERNAL_ACCOUNT } from "./stand-ins/google-sign-in.ts";
import { assertRefused, folderWith, tofucrypt } from "./support/run.ts";
import { target, terraform } from "./support/samples.ts";
import { freePort } from "./support/servers.ts";

// A program that we run may repeat its arguments as it fails.

const SECRET = "correct horse battery staple";
const provider = (type, body) =>
  terraform(
    `key_provider "${type}" "k" {\n${body}\n}\nmethod "aes_gcm" "m" { keys = key_provider.${type}.k }\n${target("state", ["m"])}`,
  );

async function check(script, command, env = {}) {
  const main = provider("external", `command = ${JSON.stringify(command)}`);
  const cwd = folderWith({ "main.tf": main, "key.sh": `#!/bin/sh\n{ ${script}; } >&2\nexit 1\n` });
  chmodSync(join(cwd, "key.sh"), 0o755);
  const result = await tofucrypt(["check", "--keys"], { cwd, env });
  assertRefused(result, 1, /exit status 1/);
  return Array.from(result.err.matchAll(/stderr: (.*)/g), ([, line]) => line).join("\n");
}

for (const [form, args, printed, env] of [
  ["the first argument", [SECRET], "$1"],
  ["a short one", ["4711"], "$1"],
  ["the value of --token=VALUE", ["--token=hunter2"], "${1#*=}"],
  ["the value of NAME=VALUE", ["login", "pin=4711"], "${2#*=}"],
  ["the value of -pVALUE", ["-phunter2"], "${1#-p}"],
  ["one line of several", ["first line\r\nhunter2\nlast line"], '$(echo "$1" | sed -n 2p)'],
  ["a trimmed one", ["\thunter2\n"], "$(echo $1)"],
  ["the beginning of one", [SECRET], '$(echo "$1" | cut -c1-17)'],
  ["a field of JSON", ['{"user":"me","password":"hunter2"}'], "hunter2"],
  ["the password in a URL", ["https://me:hunter2@vault.example.com"], "hunter2"],
  ["one line of a variable", [], '$(echo "$TF_VAR_p" | sed -n 2p)', { TF_VAR_p: `first line\n${SECRET}\n` }],
  ["a string within a variable", [], SECRET, { TF_VAR_p: `{ prod = "${SECRET}" }` }],
]) {
  test(`${form} is hidden in an external program's standard error`, async () => {
    const shown = await check(`echo "refused for ${printed}, sorry"`, ["./key.sh", ...args], env);
    assert.equal(shown, "refused for [hidden], sorry");
  });
}

test("so is a secret within a shell's script, but not the name of a flag", async () => {
  const shown = await check('echo "unknown flag $1: <$2>"', ["sh", "-c", `./key.sh --x '${SECRET}'`]);
  assert.equal(shown, "unknown flag --x: <[hidden]>");
  assert.equal(await check('echo "cannot decrypt: $1"', ["./key.sh", "--decrypt"]), "cannot decrypt: [hidden]");
});

// The standard error of credential_process is the user's own, so that it can prompt.
test("no secret is shown of what credential_process replies or a Google executable prints", async () => {
  const closed = `http://127.0.0.1:${await freePort()}`;
  const program = join(
    folderWith({ login: `#!/bin/sh\ntouch "$0.$2"\necho "no $1"\n[ $2 = aws ] || echo "no $1" >&2\nexit 1\n` }),
    "login",
  );
  chmodSync(program, 0o755);
  const google = { ...EXTERNAL_ACCOUNT, credential_source: { executable: { command: `${program} hunter2 google` } } };
  const cwd = folderWith({
    aws: provider("aws_kms", 'kms_key_id = "k"\nkey_spec = "AES_256"\nregion = "eu-west-1"'),
    google: provider(
      "gcp_kms",
      'kms_encryption_key = "projects/p/locations/l/keyRings/r/cryptoKeys/k"\nkey_length = 32',
    ),
    profiles: `[default]\ncredential_process = ${program} hunter2 aws\n`,
  });
  const env = {
    AWS_CONFIG_FILE: join(cwd, "profiles"),
    AWS_ENDPOINT_URL: closed,
    HTTPS_PROXY: closed,
    GOOGLE_CREDENTIALS: JSON.stringify(google),
    GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES: "1",
  };
  for (const cloud of ["aws", "google"]) {
    const result = await tofucrypt(["check", "--keys", "--verbose", "--config", cloud], { cwd, env });
    assert.ok(existsSync(`${program}.${cloud}`), result.err);
    assert.match(result.err, /credentials/);
    assert.doesNotMatch(result.out + result.err, /hunter2/);
  }
});
