import { isatty } from "node:tty";
import { fromUtf8 } from "../../core/bytes.ts";
import { TofucryptError } from "../../core/errors.ts";
import { runProgram } from "../../core/subprocess.ts";
import { atMost } from "../../core/turns.ts";
import { serviceError } from "../faults.ts";
import type { Connection } from "./connection.ts";
import type { Profile } from "./profiles.ts";
import type { Credentials } from "./settings.ts";
import { readCredentials } from "./sources.ts";
import type { SignIn } from "./sts.ts";

// A profile's credential_process. As under OpenTofu, it may ask the user for a password or a one-time code.

const PROMPT_MS = 60_000;
const SHELL = process.platform === "win32" ? ["cmd.exe", "/C"] : ["sh", "-c"];
const atTerminal = atMost(1);

export async function fromProcess({ context, signal }: SignIn, name: string, command: string): Promise<Credentials> {
  const program = {
    name: `the credential_process of the profile ${name}`,
    command: [...SHELL, command],
    folder: context.folder,
    env: context.env,
    timeoutMs: Math.max(PROMPT_MS, context.timeoutMs),
    maxOutputBytes: 2 ** 20,
    interactive: true,
  };
  const { stdout } = await runProgram(program, new Uint8Array(), { signal }).catch((error: unknown) => {
    if (!(error instanceof TofucryptError)) throw error;
    throw serviceError(`no credentials: ${error.message}`, "run it by hand to see why");
  });
  const credentials = readCredentials(fromUtf8(stdout));
  if (credentials) return credentials;
  throw serviceError(`no credentials in the output of ${program.name}`, "run it by hand to see why");
}

/** Whether the profile in force, or one behind it, has a credential_process. */
export function mayPrompt({ profiles }: Connection): boolean {
  const chain = new Set<Profile | undefined>([profiles.current]);
  for (const profile of chain) if (profile?.source_profile) chain.add(profiles.sections.get(profile.source_profile));
  return [...chain].some((profile) => profile?.credential_process);
}

/** Gives a sign-in that may prompt the time for it on top of `timeoutMs`, and the terminal to itself. */
export function allowingPrompt<T>(
  connection: Connection,
  timeoutMs: number,
  signIn: (timeoutMs: number) => Promise<T>,
): Promise<T> {
  if (!mayPrompt(connection)) return signIn(timeoutMs);
  const patiently = (): Promise<T> => signIn(Math.min(timeoutMs + PROMPT_MS, 2 ** 31 - 1));
  return isatty(0) ? atTerminal(patiently) : patiently();
}
