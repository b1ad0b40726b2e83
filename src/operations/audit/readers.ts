import { TofucryptError } from "../../core/errors.ts";
import { memo } from "../../core/memo.ts";
import type { Call } from "../../core/plugins.ts";
import { isEmpty, type Recognised, recognise } from "../../format/recognise.ts";
import { nameOfReader, type Reader, type Readers, tryReader, unchecked } from "../../inventory/owning/readers.ts";
import type { NotCovered, StateRef } from "../../inventory/reference.ts";

export interface ReaderFindings {
  readonly warnings: readonly string[];
  readonly notCovered: readonly NotCovered[];
  /** By a deployment's name, the methods that its readers use or may use. */
  readonly methods: ReadonlyMap<string, ReadonlySet<string>>;
}

/** Tries each reader on the state that it reads. */
export async function auditReaders(readers: Readers, call: Call): Promise<ReaderFindings> {
  const findings = {
    warnings: [] as string[],
    notCovered: [...readers.unchecked],
    methods: new Map<string, Set<string>>(),
  };
  const uses = ({ deployment }: Reader, method: string): unknown =>
    memo(findings.methods, deployment.name, () => new Set()).add(method);
  for (const [state, itsReaders] of readers.of) {
    const file = await fileOf(state, call);
    for (const reader of file ? itsReaders : []) {
      const verdict = await tryReader(reader, file as Recognised, call);
      if (verdict.kind === "opens" && verdict.method) uses(reader, verdict.method);
      if (verdict.kind === "cannot")
        findings.warnings.push(`${nameOfReader(reader)} cannot open ${state.label}: ${verdict.reason}`);
      if (verdict.kind === "unchecked" && !reader.deployment.site.noKeys)
        findings.notCovered.push(unchecked(reader, verdict.reason));
    }
  }
  // A state that was not examined may need any method that its reader has.
  for (const reader of readers.outward) {
    const { deployment, workspace, target } = reader;
    const chain = await deployment
      .keys(workspace)
      .then(({ settings }) => settings.target(target))
      .catch(() => undefined);
    for (const { address } of chain?.methods ?? []) uses(reader, address);
  }
  return findings;
}

/** A state that cannot be read has a result of its own. */
async function fileOf(state: StateRef, call: Call): Promise<Recognised | undefined> {
  try {
    const stored = await state.read(call);
    return stored && !isEmpty(stored) ? recognise(stored) : undefined;
  } catch (error) {
    if (error instanceof TofucryptError) return undefined;
    throw error;
  }
}
