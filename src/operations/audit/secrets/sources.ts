import { statSync } from "node:fs";
import { credentialsIn } from "../../../config/backend.ts";
import { readSavedBackend } from "../../../config/saved-backend.ts";
import { about, TofucryptError } from "../../../core/errors.ts";
import { givenPath } from "../../../core/given-path.ts";
import { factsOf } from "../../../core/paths.ts";
import type { Call } from "../../../core/plugins.ts";
import { isUrl } from "../../../core/url.ts";
import type { Deployment } from "../../../deployments/deployment.ts";
import { discover } from "../../../inventory/finding/discover.ts";
import { findFiles, nothingFound } from "../../../inventory/finding/find-files.ts";
import type { Inventory } from "../../../inventory/inventory.ts";
import { lastWritten, type NotCovered, type StateRef } from "../../../inventory/reference.ts";
import type { Container } from "../../../inventory/unpacking/containers.ts";
import type { CopyExaminer } from "../copies.ts";
import { withoutSecrets } from "../evidence.ts";
import { whyUnread } from "../result.ts";
import type { SecretList } from "./list.ts";

// Secrets that are exposed in other places than the files under audit: the copies of `--exposed`, and `init`'s settings.

type Dated = readonly [Container, Date | undefined];

/** The copies at a location that the user calls exposed. They give secrets, and get no status of their own. */
export async function addNamed(
  list: SecretList,
  inventory: Inventory,
  examiner: CopyExaminer,
  location: string,
  call: Call,
): Promise<void> {
  const gapsBefore = examiner.gaps.length;
  const name = withoutSecrets(location);
  const copies = await copiesAt(inventory, location, examiner.gaps, call).catch((error) =>
    Promise.reject(about(name, error)),
  );
  let count = 0;
  for (const [container, time] of copies) {
    for (const result of await examiner.inContainer(container, "exposed")) {
      const { error, location } = result;
      if (result.status === "encrypted")
        examiner.gaps.push({ location, reason: "is exposed, and was not opened", hint: "leave --no-keys out" });
      else if (error)
        examiner.gaps.push({
          location,
          reason: `is exposed, and could not be opened: ${whyUnread(error)}`,
          hint: error.hint ?? undefined,
        });
      else list.add({ ...result, lastWritten: result.lastWritten ?? time?.toJSON() ?? null });
      count++;
    }
  }
  if (count === 0 && examiner.gaps.length === gapsBefore)
    throw new TofucryptError("io", `${name}: no state or plan was found at this location of --exposed`, {
      hint: "name a file, a backup's folder, a URL, or a version as `tofucrypt history` lists it",
    });
}

async function copiesAt(
  inventory: Inventory,
  location: string,
  gaps: NotCovered[],
  { signal }: Call,
): Promise<Dated[]> {
  const { site } = inventory;
  const path = isUrl(location) ? undefined : givenPath(site.folder, location, "a location").path;
  const kind = path && factsOf(path)?.kind;
  const onDisk = (path: string): Dated => {
    const { size, mtime } = statSync(path);
    return [{ label: site.files.label(path), path, size }, mtime];
  };
  if (path && kind === "file") return [onDisk(path)];
  const found = nothingFound();
  if (path && kind === "folder") await findFiles(inventory, path, found, { signal, wanted: () => true });
  for (const [file, error] of found.unreadable) throw about(site.files.label(file), error);
  gaps.push(...found.notExamined);
  // Only a folder with modules needs their backends.
  if (kind === "folder" && found.modules.length === 0)
    return [...found.files, ...found.containers, ...found.backups].map(onDisk);

  const { refs, containers, backups, failures } = await discover(inventory, [location], {
    signal,
    readOnly: true,
    unclaimed: false,
  });
  if (failures[0]) throw failures[0].error;
  const dated = async (ref: StateRef): Promise<Dated> => [
    ref,
    await lastWritten(ref, { signal }).catch(() => undefined),
  ];
  return [
    ...(await Promise.all(refs.map(dated))),
    ...containers.map((each): Dated => [each, undefined]),
    ...backups.map(onDisk),
  ];
}

/** The credentials that `tofu init` has saved in plaintext. */
export async function addSaved(list: SecretList, { name, folder, inputs, site }: Deployment): Promise<void> {
  // A file that cannot be read has a finding of its own.
  const saved = await readSavedBackend(folder, inputs.env).catch(() => undefined);
  if (!saved) return;
  const place = { deployment: name, workspace: null, lineage: null, location: site.files.label(saved.path) };
  list.addAt(
    { ...place, lastWritten: statSync(saved.path).mtime.toJSON() },
    credentialsIn(saved.config).map(([setting, text]) => ({
      name: `backend.${setting}`,
      texts: [text],
      isInput: true,
    })),
  );
}
