import type { ListedDeployment } from "../operations/list.ts";

/** A deployment with its key and up to `most` of its files. */
export function deploymentLines(listed: ListedDeployment, most: number = Number.POSITIVE_INFINITY): string[] {
  const { deployment, root, source, backend, states, keyProviders, keyInputs, error } = listed;
  const facts = [
    source !== "folder" && source,
    root !== deployment && `in ${root}`,
    backend && `${backend} backend`,
  ].filter(Boolean);
  const key = keyProviders.join(" <- ") || (keyInputs.length > 0 ? "written out" : "none: states are not encrypted");
  const files = states
    .slice(0, most)
    .map(
      ({ location, workspace }) =>
        `  file   ${location}${workspace && workspace !== "default" ? ` (${workspace})` : ""}`,
    );
  return [
    `${deployment}${facts.length > 0 ? ` (${facts.join(", ")})` : ""}`,
    ...(error ? [`  error  ${error.message}`] : [`  key    ${key}`, ...keyInputs.map((line) => `         ${line}`)]),
    ...files,
    ...(states.length > most ? [`         and ${states.length - most} more`] : []),
    ...(states.length === 0 && !error ? ["  no state yet"] : []),
  ];
}
