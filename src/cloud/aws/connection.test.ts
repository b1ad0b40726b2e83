import assert from "node:assert/strict";
import { test } from "node:test";
import { BASE_ENV, folderWith } from "../../../test/support/run.ts";
import { Runtime } from "../../core/runtime.ts";
import { clientConfig, openConnection } from "./connection.ts";
import { awsSettings } from "./settings.ts";

test("the SDK's private switch still silences its warning about Node, in every client", async (t) => {
  const { state } = await import("@aws-sdk/core/client");
  const warn = t.mock.method(process, "emitWarning", () => {});
  // The SDK warns only on an old release.
  Object.defineProperty(process, "version", { value: "v20.19.0" });
  const context = new Runtime({ env: { ...BASE_ENV, AWS_REGION: "eu-west-1" } }).context(folderWith());
  const connect = () => openConnection(context, awsSettings({}, context));

  for (const name of ["KMS", "STS", "S3", "DynamoDB"]) {
    const { [name]: Client } = await import(`@aws-sdk/client-${name.toLowerCase()}`);
    const config = clientConfig(await connect(), name.toUpperCase());
    warn.mock.resetCalls();
    new Client(config);
    assert.equal(warn.mock.callCount(), 0, name);
    state.warningEmitted = false;
    new Client(config);
    assert.equal(warn.mock.callCount(), 1, `${name} no longer needs the switch`);
    state.warningEmitted = false;
  }
});
