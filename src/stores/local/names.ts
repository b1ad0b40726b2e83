import { basename, dirname, join } from "node:path";

// The files that stand beside a local state.

export function lockInfoPath(state: string): string {
  return join(dirname(state), `.${basename(state).replace(/^\./, "")}.lock.info`);
}

export function journalPath(file: string): string {
  return join(dirname(file), `.${basename(file)}.tofucrypt-journal`);
}

/** Where a file is written before it is renamed to `path`. The name is fixed, since only the lock's holder uses it. */
export function stagingPath(path: string): string {
  return `${path}.tofucrypt-tmp`;
}

/** Whether it is named like a file that is still being written. */
export function isStaged(path: string): boolean {
  return path.endsWith(".tofucrypt-tmp");
}

export function isOurs(name: string): boolean {
  return /^\..*\.(tofucrypt-journal|lock\.info)(\.tofucrypt-tmp)?$/s.test(name);
}

/** The states that `path` may be a backup of, the likeliest first. */
export function statesBehind(path: string): string[] {
  const stems = [/^(.+)\.\d+\.backup$/s, /^(.+)\.backup$/s].map((pattern) => pattern.exec(path)?.[1]);
  return stems.filter((stem) => stem !== undefined);
}

/** Whether a file is named like a state or its backup. */
export function isStateName(path: string): boolean {
  return /\.tfstate(\.\d+)?(\.backup)?$/.test(path);
}
