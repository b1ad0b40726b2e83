import { PassingFault, serviceError } from "../../cloud/faults.ts";
import { AccessDenied, TofucryptError } from "../../core/errors.ts";

type Reason = "absent" | "unmet" | "unsupported" | "customer-key" | "empty" | "prefix";

/** A refusal that is an answer to some callers, and an error to the rest. */
export class Refusal extends TofucryptError {
  readonly reason: Reason;

  constructor(reason: Reason, message: string, hint: string) {
    super("service", message, { hint });
    this.reason = reason;
  }
}

export function isRefusal(error: unknown, ...reasons: (Reason | "denied")[]): boolean {
  if (error instanceof AccessDenied) return reasons.includes("denied");
  return error instanceof Refusal && reasons.includes(error.reason);
}

/** For `catch`: these refusals become undefined, and all else is thrown on. */
export function tolerate(...reasons: (Reason | "denied")[]): (error: unknown) => undefined {
  return (error) => {
    if (!isRefusal(error, ...reasons)) throw error;
    return undefined;
  };
}

/** Words the errors that only S3 has. */
export function explainS3(bucket: string, name: string, status: number): TofucryptError | undefined {
  if (name === "NoSuchBucket") {
    return serviceError(`the bucket ${bucket} does not exist`, "check its name, the account and the endpoint");
  }
  if (status === 301 || /^(AuthorizationHeaderMalformed|IllegalLocationConstraint)/.test(name)) {
    return serviceError(`the bucket ${bucket} is in another region`, "set region, or AWS_REGION, to the bucket's");
  }
  if (name === "NoSuchKey" || name === "NoSuchVersion") return absent();
  if (name === "ConditionalRequestConflict" || name === "OperationAborted") {
    return new PassingFault("another write to the same object was under way", "try again");
  }
  if (/^(BadDigest|IncompleteBody|XAmzContentSHA)/.test(name)) {
    return new PassingFault("the upload reached S3 damaged", "try again; some services need skip_s3_checksum");
  }
  if (name === "InvalidObjectState") {
    return serviceError("it is in an archival storage class", "bring it back with `aws s3api restore-object`");
  }
  if (name.startsWith("KMS.") && !name.includes("Throttl")) {
    return serviceError(`S3 cannot use the object's KMS key (${name})`, "check that the key exists and is enabled");
  }
  if (status === 412) return new Refusal("unmet", "the object is not as expected", "try again");
  if (status === 416) return new Refusal("empty", "the object is empty", "try again");
  if (status === 501 || name === "NotImplemented") {
    const hint = "try skip_s3_checksum = true, and leave out acl, tags or encrypt if the service lacks them";
    return new Refusal("unsupported", "this S3 service does not implement part of the request", hint);
  }
  return undefined;
}

export function absent(): Refusal {
  return new Refusal("absent", "the object is gone", "try again");
}

/** S3 answers alike when a customer key is missing and when one is given for an object that has none. */
export function customerKeyRefusal(): Refusal {
  const hint = "if it is stored under a customer key (SSE-C), set sse_customer_key or AWS_SSE_CUSTOMER_KEY";
  return new Refusal("customer-key", "S3 refused the request to read it (HTTP 400)", hint);
}
