import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { newAuthority } from "../../test/support/certificates.ts";
import { folderWith } from "../../test/support/run.ts";
import { trustedRoots } from "./trust.ts";

test("the first system bundle and every file in the system's folders count, unless a variable replaces them", async () => {
  const files = {};
  for (const name of ["first", "second", "certs/a.crt", "pki/b", "own", "own.d/c"])
    files[name] = (await newAuthority()).pem;
  const folder = folderWith(files);
  const paths = (...names) => names.map((name) => join(folder, name));
  const system = { bundles: paths("absent", "first", "second"), folders: paths("certs", "absent", "pki") };
  const trusted = (env) => Object.keys(files).filter((name) => trustedRoots(env, system).includes(files[name].trim()));

  assert.deepEqual(trusted({}), ["first", "certs/a.crt", "pki/b"]);
  assert.deepEqual(trusted({ SSL_CERT_FILE: join(folder, "own") }), ["certs/a.crt", "pki/b", "own"]);
  assert.deepEqual(trusted({ SSL_CERT_DIR: join(folder, "own.d") }), ["first", "own.d/c"]);
});
