import { plainArgument } from "../../config/decode.ts";
import { meets, type Release } from "../../config/version-limit.ts";
import { TofucryptError } from "../../core/errors.ts";
import type { Concern } from "../../core/findings.ts";
import { decodeJson, isRecord } from "../../core/json.ts";
import { MAX_FIELD_BYTES } from "../../core/limits.ts";
import type { Call, PluginContext } from "../../core/plugins.ts";
import { runProgram } from "../../core/subprocess.ts";
import { type Attribute, evaluate, where } from "../../hcl/index.ts";

// Whether some release of OpenTofu meets a module's version limits and has all that its encryption block uses.

/** The last patch of each series that has ended. A pin such as 1.9.8 is Terraform's. */
const LAST_PATCH: Readonly<Record<number, number>> = { 7: 10, 8: 11, 9: 4, 10: 10 };
const NEWEST_KNOWN_MINOR = 12;
/** From this series on, `required_version` counts only in a `.tofu` file. */
const IGNORES_TF_LIMITS = 12;
/** How far the search for a future release goes. */
const FAR = 60;

/** A part of an encryption block, with the first series of OpenTofu 1 that has it. */
export interface Need {
  readonly what: string;
  readonly minor: number;
}

export const NEEDS = {
  encryption: { what: "state encryption", minor: 7 },
  variable: { what: "a variable in the encryption block", minor: 8 },
  tofuFile: { what: "a .tofu file", minor: 8 },
  alias: { what: "encrypted_metadata_alias", minor: 9 },
  external: { what: "an external program or key group", minor: 10 },
  sharedName: { what: "two key providers with one metadata name", minor: 10 },
  chain: { what: "a chain of key providers", minor: 10 },
  ephemeral: { what: "an ephemeral variable", minor: 11 },
  azure: { what: "azure_vault", minor: 11 },
} as const satisfies Record<string, Need>;

export async function versionConcerns(
  limits: readonly Attribute[],
  needs: readonly Need[],
  context: PluginContext,
  call: Call,
): Promise<Concern[]> {
  const need = needs.reduce((a, b) => (b.minor > a.minor ? b : a), NEEDS.encryption);
  const stated = limits.flatMap((limit) => {
    const text = textOf(limit);
    return text
      ? { at: limit.at, text, isTofus: limit.name === "opentofu" || /\.tofu(\.json)?$/.test(limit.at.source.name) }
      : [];
  });
  const allMeet = (some: typeof stated, release: Release): boolean => some.every(({ text }) => meets(release, text));
  // A limit that is written for OpenTofu may name a release that is newer than we know.
  const newest = stated.every(({ isTofus }) => isTofus) ? FAR : NEWEST_KNOWN_MINOR;
  if (releases(need.minor, newest).some((release) => allMeet(stated, release))) return [];

  const installed = await installedRelease(context, call);
  const binding = stated.filter(({ isTofus }) => isTofus || !installed || installed[1] < IGNORES_TF_LIMITS);
  if (installed && installed[1] >= need.minor && allMeet(binding, installed)) return [];
  const alone = stated.find((limit) => !releases(need.minor, newest).some((release) => meets(release, limit.text)));
  const shown = (alone ? [alone] : stated).map(({ text, at }) => `"${text}" at ${where(at)}`).join(" and ");
  return [
    {
      code: "tofu-would-fail",
      message: `${need.what} needs OpenTofu 1.${need.minor} or later, and no such release is known that meets the version limit ${shown}`,
      hint: `change the limit. OpenTofu 1.${IGNORES_TF_LIMITS} ignores one in a .tf file, but ${installed ? `the tofu on the PATH is ${installed.join(".")}` : "no tofu is on the PATH"}`,
    },
  ];
}

function releases(from: number, to: number): Release[] {
  const series = Array.from({ length: to - from + 1 }, (_, i) => from + i);
  return series.flatMap((minor) =>
    Array.from({ length: (LAST_PATCH[minor] ?? FAR) + 1 }, (_, patch): Release => [1, minor, patch]),
  );
}

function textOf(limit: Attribute): string | undefined {
  try {
    return plainArgument(limit, evaluate(limit.expression), { type: "string" }) as string;
  } catch (error) {
    if (error instanceof TofucryptError) return undefined;
    throw error;
  }
}

/** The release of the `tofu` on the path. A version manager may choose another for each folder. */
export function installedRelease(context: PluginContext, call: Call): Promise<Release | undefined> {
  return context.shared(`tofu version in ${context.folder}`, async () => {
    const { env, timeoutMs } = context;
    const program = { name: "tofu", command: ["tofu", "version", "-json"], maxOutputBytes: MAX_FIELD_BYTES };
    try {
      const { stdout } = await runProgram(
        { ...program, folder: context.folder, env, timeoutMs },
        new Uint8Array(),
        call,
      );
      const json = decodeJson(stdout);
      const [, ...parts] = /^(\d+)\.(\d+)\.(\d+)/.exec(String(isRecord(json) && json.terraform_version)) ?? [];
      return parts.length === 3 ? (parts.map(Number) as unknown as Release) : undefined;
    } catch (error) {
      if (error instanceof TofucryptError) return undefined;
      throw error;
    }
  });
}
