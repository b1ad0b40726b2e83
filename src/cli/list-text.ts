import type { ListedDeployment } from "../operations/list.ts";

/** A deployment with its key and its files. */
export function deploymentLines(listed: ListedDeployment): string[] {
  const { states, reads, examined, error } = listed;
  const files = states.map(
    ({ location, workspace }) => `  file   ${location}${workspace && workspace !== "default" ? ` (${workspace})` : ""}`,
  );
  const rest = error
    ? []
    : !examined
      ? ["  its backend was not examined"]
      : states.length === 0
        ? ["  no state yet"]
        : [];
  return [
    ...keyLines(listed),
    ...files,
    ...rest,
    ...reads.map(({ address, location }) => `  reads  ${location} (${address})`),
  ];
}

/** A deployment with its key, and where each input of that key comes from. */
export function keyLines({
  deployment,
  root,
  source,
  backend,
  keyProviders,
  keyInputs,
  error,
}: ListedDeployment): string[] {
  const facts = [
    source !== "folder" && source !== "url" && source,
    root !== deployment && `in ${root}`,
    backend && `${backend} backend`,
  ].filter(Boolean);
  const key = keyProviders.join(" <- ") || (keyInputs.length > 0 ? "written out" : "none: states are not encrypted");
  return [
    `${deployment}${facts.length > 0 ? ` (${facts.join(", ")})` : ""}`,
    ...(error ? [`  error  ${error.message}`] : [`  key    ${key}`, ...keyInputs.map((line) => `         ${line}`)]),
  ];
}
