import { ACCOUNT, roleArn, SECRET, TOKEN } from "../stand-ins/aws.ts";
import { folderWith } from "./run.ts";
import { bothTargets, terraform } from "./samples.ts";

export const KEY = 'kms_key_id = "alias/states"\nkey_spec = "AES_256"';
export const keysInEnv = { AWS_ACCESS_KEY_ID: "ENV", AWS_SECRET_ACCESS_KEY: SECRET };
export const keysInBlock = `access_key = "BLOCK"\nsecret_key = "${SECRET}"`;

export const kmsModule = (block) => ({
  "main.tf": terraform(`key_provider "aws_kms" "k" {\n${block}\n}
    method "aes_gcm" "m" { keys = key_provider.aws_kms.k }\n${bothTargets(["m"])}`),
});

const keys = (id) => `aws_access_key_id = ${id}\naws_secret_access_key = ${SECRET}\n`;
const role = (name, more) => `[profile ${name}]\nrole_arn = ${roleArn(name)}\n${more}\n`;

const secret = `aws_secret_access_key = ${SECRET}\n`;

/** `[name, a file, who signs, its profile, its kind]`. INSTANCE signs where the keys are passed over. */
const SPELLINGS = [
  ["keys in capitals", `[default]\nAWS_ACCESS_KEY_ID=A\nAWS_Secret_Access_Key=${SECRET}`, "A"],
  ["double quotes", `[default]\naws_access_key_id = "A"\n${secret}`, "A"],
  ["single quotes and a comment", `[default]\naws_access_key_id = 'A' ; old\n${secret}`, "A"],
  ["colons", `[default]\naws_access_key_id: A\naws_secret_access_key:${SECRET}=`, "A"],
  ["a # within a value", `[default]\naws_access_key_id = A#1\t# old\n${secret}`, "A#1"],
  ["indented keys and CRLF", `[default]\r\n  aws_access_key_id = A # old\r\n\r\n\t${secret}`, "A"],
  ["space around a heading", ` [ default ]# main\n${keys("A")}`, "A"],
  ["a space in a name", `[my  team]\n${keys("A")}`, "A", "my team"],
  ["spaces in a profile's name", `[profile \t my team (é)]\n${keys("A")}`, "A", "my team (é)", "config"],
  ["an empty profile", "[empty]\n", "INSTANCE", "empty"],
  ["a repeated section, and junk", `junk\nx = 1\n[default]\n${keys("B")}junk\n[default]\n${keys("A")}`, "A"],
  ["keys nested under another", `[default]\ns3 =\n  aws_access_key_id = A\n  ${secret}`, "INSTANCE"],
  ["a byte order mark", `\ufeff[default]\n${keys("A")}`, "INSTANCE"],
  ["a heading in capitals", `[DEFAULT]\n${keys("A")}`, "INSTANCE"],
  ["half a key", "[default]\naws_access_key_id = A\n", /only one of aws_access_key_id/],
  ["[profile default]", `[profile default]\n${keys("A")}[default]\n${keys("B")}`, "A", undefined, "config"],
  ["a configuration without the word profile", `[dev]\n${keys("A")}`, /dev is in none/, "dev", "config"],
  ["credentials with the word profile", `[profile dev]\n${keys("A")}`, /dev is in none/, "dev"],
  ["a quoted process", '[default]\nCredential_Process: "cat process.json"', "PROCESS", undefined, "config"],
];

export const SIGN_IN_FILES = {
  half: "[default]\naws_access_key_id = HALF\n",
  token: TOKEN,
  first: `[default]\n${keys("FIRST")}[early]\n${keys("EARLY")}`,
  second: `[default]\n${keys("SECOND")}`,
  settings: `[default]\n${keys("SETTINGS")}`,
  "process.json": JSON.stringify({ Version: 1, AccessKeyId: "PROCESS", SecretAccessKey: SECRET }),
};

export const AWS_HOME = folderWith({
  ".aws/credentials": `[default]\n${keys("DEFAULT")}[dev]\n${keys("DEV")}`,
  ".aws/config": [
    `[profile dev]\n${keys("OVERRIDDEN")}`,
    "[profile bare]\nregion = us-west-2\n",
    "[profile process]\ncredential_process = cat process.json\n",
    "[profile broken]\ncredential_process = cat process.json; exit 1\n",
    role("admin", "source_profile = dev"),
    role("chained", "source_profile = admin"),
    role("own", `source_profile = own\n${keys("OWN")}`),
    role("keyed", `source_profile = dev\n${keys("KEYED")}`),
    role("upon", "source_profile = keyed"),
    role("hollow", "source_profile = bare"),
    role("loop", "source_profile = loop"),
    role("ambient", "credential_source = Environment"),
    role("machine", "credential_source = Ec2InstanceMetadata"),
    role("web", "web_identity_token_file = token"),
    role("mfa", "source_profile = dev\nmfa_serial = arn:aws:iam::1:mfa/me"),
  ].join(""),
});

/**
 * Who signs the call to KMS, or a pattern for our refusal: `[name, arguments, environment, outcome]`.
 * The interop tests hold real tofu to the same table. `url` is the stand-in's.
 */
export function signIns(url) {
  const home = { HOME: AWS_HOME };
  const both = { ...home, ...keysInEnv };
  const web = { AWS_ROLE_ARN: roleArn("ci"), AWS_WEB_IDENTITY_TOKEN_FILE: "token" };
  const instance = { AWS_EC2_METADATA_DISABLED: "false", AWS_EC2_METADATA_SERVICE_ENDPOINT: url };
  const container = {
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/container`,
    AWS_CONTAINER_AUTHORIZATION_TOKEN: TOKEN,
  };
  const assume = `assume_role = { role_arn = "${roleArn("deploy")}" }`;
  const webBlock = `assume_role_with_web_identity = { role_arn = "${roleArn("oidc")}", web_identity_token = "${TOKEN}" }`;
  const profile = (name, outcome, env) => [`the profile ${name}`, `profile = "${name}"`, { ...both, ...env }, outcome];
  return [
    ["static keys beat all else", `${keysInBlock}\nprofile = "dev"\n${webBlock}`, both, "BLOCK"],
    ["keys in the environment beat AWS_PROFILE", "", { ...both, ...web, AWS_PROFILE: "dev" }, "ENV"],
    ["their older names", "", { AWS_ACCESS_KEY: "OLD", AWS_SECRET_KEY: SECRET }, "OLD"],
    ["AWS_PROFILE", "", { ...home, AWS_PROFILE: "dev" }, "DEV"],
    ["AWS_DEFAULT_PROFILE", "", { ...home, AWS_DEFAULT_PROFILE: "dev" }, "DEV"],
    ["the default profile", "", home, "DEFAULT"],
    ["an unknown AWS_PROFILE, even with keys", "", { ...both, AWS_PROFILE: "absent" }, /profile absent is in none/],
    profile("dev", "DEV"),
    profile("bare", /no credentials/),
    profile("process", "PROCESS"),
    profile("broken", /credential_process of the profile broken/),
    profile("chained", "DEV.admin.chained"),
    profile("own", "OWN.own"),
    profile("keyed", "DEV.keyed"),
    profile("upon", "KEYED.keyed.upon"),
    profile("hollow", /bare is a source_profile/),
    profile("loop", /its own source_profile/),
    profile("ambient", "ENV.ambient"),
    profile("machine", "INSTANCE.machine", instance),
    profile("web", "WEB.web"),
    profile("mfa", /mfa_serial/),
    ["the last shared file wins", 'shared_credentials_files = ["first", "absent", "second"]', home, "SECOND"],
    ["earlier files count", 'shared_credentials_files = ["first", "second"]\nprofile = "early"', home, "EARLY"],
    ["variables in paths", 'shared_credentials_files = ["$WHERE/.aws/credentials"]', { WHERE: AWS_HOME }, "DEFAULT"],
    ["AWS_SHARED_CREDENTIALS_FILE", "", { ...home, AWS_SHARED_CREDENTIALS_FILE: "first" }, "FIRST"],
    ["shared_config_files", 'shared_config_files = ["settings"]', { AWS_CONFIG_FILE: "first" }, "SETTINGS"],
    ["AWS_SHARED_CONFIG_FILE", "", { AWS_SHARED_CONFIG_FILE: "settings", AWS_CONFIG_FILE: "first" }, "SETTINGS"],
    ["AWS_CONFIG_FILE", "", { AWS_CONFIG_FILE: "settings" }, "SETTINGS"],
    ["web identity in the environment beats AWS_PROFILE", "", { ...home, ...web, AWS_PROFILE: "dev" }, "WEB.ci"],
    ["web identity in the block beats a profile", `${webBlock}\nprofile = "dev"`, both, "WEB.oidc"],
    ["a token that STS refuses", "", { ...web, AWS_WEB_IDENTITY_TOKEN_FILE: "first" }, /refused the web identity/],
    ["assume_role upon static keys", `${keysInBlock}\n${assume}`, both, "BLOCK.deploy"],
    ["assume_role upon web identity", `${webBlock}\n${assume}`, {}, "WEB.oidc.deploy"],
    ["an allowed account", `allowed_account_ids = ["${ACCOUNT}"]`, both, "ENV"],
    ["a container beats an instance", "", { ...container, ...instance }, "CONTAINER"],
    ["an instance", "", instance, "INSTANCE"],
    ["a container's time with an offset", "", { AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/offset` }, "OFFSET"],
    ["a container's keys that last", "", { AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/lasting` }, "LASTING"],
    [
      "a container's token file",
      "",
      { ...container, AWS_CONTAINER_AUTHORIZATION_TOKEN: "old", AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: "token" },
      "CONTAINER",
    ],
    [
      "a container that refuses",
      "",
      { ...container, ...instance, AWS_CONTAINER_AUTHORIZATION_TOKEN: "old" },
      /HTTP 401/,
    ],
    ["half a key in a later file", 'shared_credentials_files = ["first", "half"]', home, /only one of/],
    ...SPELLINGS.map(([name, text, outcome, profile, kind = "credentials"]) => [
      `a shared file with ${name}`,
      profile ? `profile = "${profile}"` : "",
      { ...instance, HOME: folderWith({ [`.aws/${kind}`]: text }) },
      outcome,
    ]),
  ];
}
