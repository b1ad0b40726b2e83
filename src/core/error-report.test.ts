import assert from "node:assert/strict";
import { test } from "node:test";
import { errorReport } from "./error-report.ts";
import { AccessDenied, about, refusal } from "./errors.ts";
import { Findings, Stopped } from "./findings.ts";

test("an error names its subject once, and a report on that subject leaves it out", () => {
  const error = about("a", about("a", refusal("a: it is odd", "look")));
  assert.equal(errorReport(error).message, "a: a: it is odd");
  assert.equal(errorReport(error, "b").message, "a: a: it is odd");
  assert.equal(errorReport(error, "a").message, "a: it is odd");

  const stop = new Findings(() => undefined).add({ code: "no-lock", message: "it has no lock" }, { location: "a" });
  assert.equal(errorReport(about("a", new Stopped([stop]))).message, "a: it has no lock");
  assert.equal(errorReport(new Stopped([stop]), "a").message, "it has no lock");

  const denied = new AccessDenied("access denied to s3://b/k", "ask", "s3://b/k");
  assert.equal(errorReport(denied, "s3://b/k@1", "s3://b/k").message, "access denied to it");
  assert.equal(errorReport(denied, "s3://b/k2").message, "access denied to s3://b/k");
});
