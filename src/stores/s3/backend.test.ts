import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { roleArn, SECRET, startAws } from "../../../test/stand-ins/aws.ts";
import { KEY } from "../../../test/stand-ins/s3.ts";
import { assertHas, CUSTOMER_KEY, md5, open, refused, service, write } from "../../../test/support/s3-place.ts";
import { archiveName } from "../archive.ts";
import { s3 } from "./backend.ts";

const aws = await startAws();
after(aws.close);

describe("arguments", () => {
  const elsewhere = { AWS_ENDPOINT_URL: aws.url };
  for (const [name, values, env] of [
    ["endpoints", { endpoints: { s3: service.url, dynamodb: service.url } }, { AWS_ENDPOINT_URL_S3: aws.url }],
    ["the legacy endpoints", { endpoint: service.url, dynamodb_endpoint: service.url }, {}],
    ["the legacy variables", {}, { AWS_S3_ENDPOINT: service.url, AWS_DYNAMODB_ENDPOINT: service.url }],
  ]) {
    test(`${name} are honoured`, async () => {
      const place = open(values, { env: { ...elsewhere, ...env } });
      await write(place.store);
      assert.equal(place.digest(), md5("new"));
    });
  }

  test("the legacy role, credentials file and path style are honoured", async () => {
    const role = { role_arn: roleArn("deploy"), external_id: "x", assume_role_duration_seconds: 900 };
    const endpoints = { endpoint: service.url.replace("127.0.0.1", "localhost"), sts_endpoint: aws.url };
    const place = open(
      { ...role, ...endpoints, force_path_style: true, shared_credentials_file: "keys", profile: "p" },
      { files: { keys: `[p]\naws_access_key_id = FILE\naws_secret_access_key = ${SECRET}\n` } },
    );
    await place.store.read(KEY, {});
    assert.match(place.sent("GET state").authorization, /Credential=FILE\.deploy\//);
    assertHas(aws.requests.at(-1).input, { ExternalId: "x", DurationSeconds: "900" });
  });

  test("with use_legacy_workflow, keys in the environment beat the profile", async () => {
    const files = { keys: `[p]\naws_access_key_id = FILE\naws_secret_access_key = ${SECRET}\n` };
    for (const [use_legacy_workflow, env, signer] of [
      [true, {}, "ENV"],
      [true, { AWS_ACCESS_KEY_ID: "" }, "FILE"],
      [false, {}, "FILE"],
    ]) {
      const place = open({ use_legacy_workflow, shared_credentials_file: "keys", profile: "p" }, { files, env });
      await place.store.read(KEY, {});
      assert.equal(/Credential=(\w+)/.exec(place.sent("GET state").authorization)[1], signer);
    }
  });

  test("contradictions and unsuitable values are refused by name", async () => {
    for (const [values, pattern] of [
      [{ bucket: "" }, /bucket is empty/],
      [{ key: "/s" }, /key is empty, or starts/],
      [{ workspace_key_prefix: "env/" }, /workspace_key_prefix/],
      [{ endpoint: service.url, endpoints: { s3: service.url } }, /endpoint and endpoints.s3/],
      [{ force_path_style: true, use_path_style: true }, /force_path_style and use_path_style/],
      [{ external_id: "x", assume_role: { role_arn: roleArn("r") } }, /external_id and assume_role/],
      [{ kms_key_id: "k", sse_customer_key: CUSTOMER_KEY }, /kms_key_id and sse_customer_key/],
      [{ sse_customer_key: SECRET }, /sse_customer_key is not/],
      [{ endpoint: service.url, use_fips_endpoint: true }, /use_fips_endpoint/],
    ]) {
      await refused((async () => open(values))(), "config", pattern);
    }
  });

  test("a URL tells the workspace where its key does", async () => {
    for (const [key, values, workspace] of [
      ["env:/dev/a/s", {}, "dev"],
      [archiveName("env:/dev/s", "1"), {}, "dev"],
      ["env:/s", {}, "default"],
      ["env:/dev/s", { workspace_key_prefix: "w" }, "default"],
      ["w/dev/s", { workspace_key_prefix: "w" }, "dev"],
      ["dev/s", { workspace_key_prefix: "" }, undefined],
      ["dev/s", { workspace_key_prefix: "", key: "s" }, "dev"],
    ]) {
      assert.equal(s3.parseUrl(`s3://b/${key}`).workspace(values), workspace, key);
    }
    for (const url of ["s3://", `s3://id:${SECRET}@b/s`, "s3://b/s.tflock"]) {
      await refused((async () => s3.parseUrl(url))(), "usage");
    }
  });
});
