import { createHash } from "node:crypto";
import type { DynamoDB } from "@aws-sdk/client-dynamodb";
import { awsClient } from "../../cloud/aws/client.ts";
import type { Action } from "../../cloud/aws/errors.ts";
import { serviceError } from "../../cloud/faults.ts";
import { fromUtf8 } from "../../core/bytes.ts";
import { importOptional } from "../../core/optional.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { readLockInfo } from "../lock-info.ts";
import type { LockKind } from "./locks.ts";
import { isRefusal, Refusal, tolerate } from "./refusals.ts";
import type { S3Settings } from "./settings.ts";

/** The DynamoDB table. It holds a state's lock, and a digest without whose match OpenTofu refuses the state. */
export interface Table {
  readonly lock: LockKind;
  digest(state: string, call: Call): Promise<string | undefined>;
  /** Resolves to the digest that was there. */
  dropDigest(state: string): Promise<string | undefined>;
  setDigest(state: string, digest: string): Promise<void>;
}

/** OpenTofu's check for a stale read. It protects against no attacker. */
export function digestOf(bytes: Uint8Array): string {
  return createHash("md5").update(bytes).digest("hex");
}

export function openTable(TableName: string, settings: S3Settings, context: PluginContext): Table {
  const request = awsClient<DynamoDB>(context, settings.aws, {
    name: "DynamoDB",
    id: "DYNAMODB",
    endpoint: settings.tableEndpoint,
    async connect(config) {
      const sdk = await importOptional("@aws-sdk/client-dynamodb", () => import("@aws-sdk/client-dynamodb"));
      return new sdk.DynamoDB(config);
    },
  });
  const action = (name: string): Action => ({
    permission: `dynamodb:${name}`,
    resource: `the table ${TableName}`,
    explain(error) {
      if (error === "ConditionalCheckFailedException") return new Refusal("unmet", "the item changed", "try again");
      if (error !== "ResourceNotFoundException") return undefined;
      return serviceError(`the table ${TableName} does not exist`, "check dynamodb_table, the region and the account");
    },
  });
  const keyOf = (name: string): { LockID: { S: string } } => ({ LockID: { S: `${settings.bucket}/${name}` } });

  const lock: LockKind = {
    async take(state, info, requests) {
      const Item = { ...keyOf(state), Info: { S: fromUtf8(info) } };
      await request(action("PutItem"), requests, (db, options) =>
        db.putItem({ TableName, Item, ConditionExpression: "attribute_not_exists(LockID)" }, options),
      );
    },

    async find(state, call) {
      const Key = keyOf(state);
      const { Item } = await request(action("GetItem"), call, (db, options) =>
        db.getItem({ TableName, Key, ConsistentRead: true }, options),
      );
      if (!Item?.LockID) return undefined;
      const info = Item.Info?.S ?? "";
      const same = { ConditionExpression: "Info = :info", ExpressionAttributeValues: { ":info": { S: info } } };
      async function remove(): Promise<void> {
        await request(action("DeleteItem"), {}, (db, options) =>
          db.deleteItem({ TableName, Key, ...same }, options),
        ).catch(tolerate("unmet"));
      }
      return { holder: readLockInfo(info), remove };
    },
  };

  async function digest(state: string, call: Call): Promise<string | undefined> {
    const { Item } = await request(action("GetItem"), call, (db, options) =>
      db.getItem({ TableName, Key: keyOf(`${state}-md5`), ConsistentRead: true }, options),
    );
    return Item?.Digest?.S;
  }

  async function dropDigest(state: string): Promise<string | undefined> {
    const { Attributes } = await request(action("DeleteItem"), {}, (db, options) =>
      db.deleteItem({ TableName, Key: keyOf(`${state}-md5`), ReturnValues: "ALL_OLD" }, options),
    );
    return Attributes?.Digest?.S;
  }

  async function setDigest(state: string, digest: string): Promise<void> {
    const input = {
      TableName,
      Item: { ...keyOf(`${state}-md5`), Digest: { S: digest } },
      ConditionExpression: "attribute_not_exists(LockID) OR Digest = :digest",
      ExpressionAttributeValues: { ":digest": { S: digest } },
    };
    try {
      await request(action("PutItem"), {}, (db, options) => db.putItem(input, options));
    } catch (error) {
      if (!isRefusal(error, "unmet")) throw error;
      // A run without the lock wrote one meanwhile. Either of the two may be the stale one, and none is always right.
      await dropDigest(state);
    }
  }

  return { lock, digest, dropDigest, setDigest };
}
