import { type Data, isMapping, type Step } from "../data.ts";
import { isSecretName, secretsIn } from "./guesses.ts";

// Values that are marked as sensitive and are no secret. A provider marks the value of every SSM parameter, and an output
// is marked as a whole. Such a value stays masked where it is marked, but a copy of it gives nothing away.

const DIRECTION = "(?:north|south|east|west|central){1,2}";
const PUBLIC = new RegExp(
  `^(?:${[
    "production|staging|development|sandbox",
    String.raw`[a-z]{2}(?:-gov)?-${DIRECTION}-\d[a-z]?`,
    String.raw`(?:us|europe|asia|africa|australia|me|northamerica|southamerica)-${DIRECTION}\d\d?(?:-[a-z])?`,
    String.raw`${DIRECTION}(?:us|europe|asia)\d?`,
    "(?:ami|vpc|subnet|sg|rtb|igw|nat|tgw|eni|vol|i)-[0-9a-f]{8}(?:[0-9a-f]{9})?",
    String.raw`arn:aws[\w-]*:[\w-]+:[\w-]*:\d*:[\w/:.+=,@*-]+`,
  ].join("|")})$`,
);

const SETTING_NAME = new RegExp(
  "(?:^|[_-])(?:user(?:name)?|login|email|host(?:name)?|server|address|endpoint|port|region|engine|database|db_?name|" +
    "namespace|(?:client|tenant|subscription|account|project)_?id)$",
  "i",
);

/** An environment's or a region's name, or the ID of something in AWS. */
export function isPublic(text: string): boolean {
  return PUBLIC.test(text);
}

/** Whether this part of a login says who or where. Without a password beside it, `user` may well be one. */
export function isSettingOf(whole: Data, name: Step, part: Data): boolean {
  if (!isMapping(whole) || !SETTING_NAME.test(String(name)) || typeof part === "object") return false;
  return secretsIn(String(part)).length === 0 && [...whole.keys()].some(isSecretName);
}
