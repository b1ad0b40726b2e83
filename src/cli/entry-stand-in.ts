import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { basename, delimiter, dirname } from "node:path";
import { addressOf, type Program, STAND_INS, type TofuAnswer, type TofuCall } from "../core/stand-in.ts";
import { silencePackages, stderr } from "./standard-error.ts";

// What runs in the place of `tofu` and `terraform` while a wrapper is observed. It passes its call on to the run that
// started the wrapper, and prints that run's answer.

const PIPE = /^(?:--?(?:var-file|backend-config)=)?(\/dev\/stdin|\/(?:dev|proc\/self)\/fd\/\d+)$/;

/** `path` is the name under which it was started. */
export function standIn(path: string, words: readonly string[]): void {
  silencePackages();
  const places = [dirname(path), ...(process.env.PATH ?? "").split(delimiter)];
  const folder = places.find((place) => basename(place).startsWith(STAND_INS));
  if (folder) ask(folder, basename(path) as Program, words);
  else end({ status: 1, stderr: "this is tofucrypt under another name; rename it\n" });
}

function ask(folder: string, program: Program, words: readonly string[]): void {
  const pipes = words.flatMap((word) => PIPE.exec(word)?.[1] ?? []);
  const call: TofuCall = {
    program,
    words,
    cwd: process.cwd(),
    env: process.env,
    piped: Object.fromEntries(pipes.map((pipe) => [pipe, readFileSync(pipe, "base64")])),
  };
  const chunks: Buffer[] = [];
  connect(addressOf(folder))
    .on("data", (chunk: Buffer) => chunks.push(chunk))
    .on("error", () => {})
    .on("close", () => end(chunks.length > 0 ? JSON.parse(Buffer.concat(chunks).toString()) : { status: 1 }))
    .write(`${JSON.stringify(call)}\n`);
}

function end({ status, stdout, stderr: complaint }: TofuAnswer): void {
  process.exitCode = status;
  if (stdout) process.stdout.on("error", () => {}).write(stdout);
  if (complaint) stderr.write(complaint);
}
