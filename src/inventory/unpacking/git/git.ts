import type { ChildProcessByStdio } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { TofucryptError } from "../../../core/errors.ts";
import type { Call, Environment } from "../../../core/plugins.ts";
import { redact } from "../../../core/redact.ts";
import { loadSpawn } from "../../../core/spawn.ts";

// Runs git's plumbing in a repository that may be a stranger's, so that nothing which it configures is run.

export interface GitPlace extends Call {
  readonly folder: string;
  readonly env: Environment;
}

export interface GitProcess {
  readonly child: ChildProcessByStdio<Writable | null, Readable, Readable>;
  /** Resolves when git has ended. If it failed, the result is an error with git's message. */
  readonly failure: Promise<TofucryptError | undefined>;
}

const SAFETY = ["--no-replace-objects", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false"];
const SETTINGS = {
  // A hook that runs us has these set, for its own repository.
  ...{ GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined },
  // A partial clone would fetch what it lacks, through a program that it names. Older releases know only the second.
  ...{ GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" },
  GIT_FLUSH: "0",
  LC_ALL: "C",
};
const MAX_STDERR = 4096;

/** Starts git at once, so that one's output can be handed to the next unread. Its input is `input`, or else a pipe. */
export type StartGit = (args: readonly string[], input?: Readable) => GitProcess;

export async function gitIn({ folder, env, signal }: GitPlace): Promise<StartGit> {
  const spawn = await loadSpawn();
  return (args, input) => {
    try {
      const child = spawn("git", ["-C", folder, ...SAFETY, ...args], {
        env: { ...env, ...SETTINGS },
        stdio: [input ?? "pipe", "pipe", "pipe"],
        signal,
      });
      return watch(child as GitProcess["child"], env);
    } catch {
      throw failed("git could not be run");
    }
  };
}

function watch(child: GitProcess["child"], env: Environment): GitProcess {
  let said = "";
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
    said = (said + chunk).slice(-MAX_STDERR);
  });
  // If it stops reading, its exit status says why.
  child.stdin?.on("error", () => {});
  const failure = new Promise<TofucryptError | undefined>((resolve) => {
    child.on("error", () => resolve(failed("git could not be run")));
    child.on("close", (status) => {
      const line = /^(?:fatal|error): (.*)/m.exec(redact(said, env, []))?.[1]?.slice(0, 200);
      resolve(status === 0 ? undefined : failed(line ? `git says: ${line}` : "git failed"));
    });
  });
  return { child, failure };
}

function failed(message: string): TofucryptError {
  return new TofucryptError("io", message, { hint: "check that git is installed, and run `git fsck` there" });
}

/** What a short command prints. Throws "io" if it fails. */
export async function askGit(place: GitPlace, ...args: string[]): Promise<string> {
  const { child, failure } = (await gitIn(place))(args);
  child.stdin?.end();
  const [output, error] = await Promise.all([text(child.stdout), failure]);
  if (error) throw error;
  return output;
}

/** The names that a search prints, each ended by a zero byte. Such commands exit 1 when they find nothing. */
export async function searchGit(place: GitPlace, args: readonly string[], input: string): Promise<string[]> {
  const { child, failure } = (await gitIn(place))(args);
  child.stdin?.end(input);
  const [output, error] = await Promise.all([text(child.stdout), failure]);
  if (error && child.exitCode !== 1) throw error;
  return output.split("\0").filter(Boolean);
}
