import { configError, hasCode } from "../../core/errors.ts";
import type { PluginContext } from "../../core/plugins.ts";
import { readSettingFile } from "../credential-file.ts";
import type { AwsSettings } from "./settings.ts";
import { parseSharedFile, type Section } from "./shared-file.ts";

export type Profile = Section;

export interface Profiles {
  /** The name and the contents of the profile in force. */
  readonly name: string;
  readonly current: Profile;
  /** Every profile by its name, and the other sections as in "services NAME" and "sso-session NAME". */
  readonly sections: ReadonlyMap<string, Section>;
}

const PROFILE = "profile ";

/** Later files win, and credentials files beat configuration files. */
export async function readProfiles(settings: AwsSettings, context: PluginContext): Promise<Profiles> {
  const config = await readFiles(context, "shared_config_files", settings.configFiles);
  const sections = new Map([...config].filter(([heading]) => /^(default$|services |sso-session )/.test(heading)));
  // In a configuration file, [profile default] replaces [default], and any other profile needs that word.
  for (const [heading, section] of config) {
    if (heading.startsWith(PROFILE)) sections.set(heading.slice(PROFILE.length), section);
  }
  for (const [name, section] of await readFiles(context, "shared_credentials_files", settings.credentialsFiles)) {
    if (!name.startsWith(PROFILE)) sections.set(name, merged(sections.get(name), section));
  }
  const named = settings.profile || context.env.AWS_PROFILE || context.env.AWS_DEFAULT_PROFILE;
  const current = named ? profileNamed(sections, named) : (sections.get("default") ?? {});
  return { name: named || "default", current, sections };
}

export function profileNamed(sections: Profiles["sections"], name: string): Profile {
  const profile = sections.get(name);
  if (profile) return profile;
  throw configError(
    `the AWS profile ${name} is in none of the shared files`,
    "check profile, AWS_PROFILE, source_profile, shared_config_files and shared_credentials_files",
  );
}

/** As for OpenTofu, a file that is missing or cannot be opened is empty. */
async function readFiles(
  context: PluginContext,
  setting: string,
  paths: readonly string[],
): Promise<Map<string, Section>> {
  const sections = new Map<string, Section>();
  for (const path of paths) {
    const text = await readSettingFile(context, setting, path).catch((error: unknown) =>
      hasCode(error, "io") ? "" : Promise.reject(error),
    );
    for (const [name, section] of parseSharedFile(text)) sections.set(name, merged(sections.get(name), section));
  }
  return sections;
}

/** A key, its secret and its token are never taken from different places, unless the later one lacks only the token. */
function merged(earlier: Section | undefined, later: Section): Section {
  const { aws_access_key_id, aws_secret_access_key } = later;
  return aws_access_key_id || aws_secret_access_key
    ? { ...earlier, ...later, aws_access_key_id, aws_secret_access_key }
    : { ...earlier, ...later, aws_session_token: earlier?.aws_session_token };
}
