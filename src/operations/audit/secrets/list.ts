import { TofucryptError } from "../../../core/errors.ts";
import type { Concern, Findings } from "../../../core/findings.ts";
import { memo } from "../../../core/memo.ts";
import type { TargetCall } from "../../../engine/engine.ts";
import { isEmpty, recognise } from "../../../format/recognise.ts";
import { type BatchOptions, forEachInParallel } from "../../../inventory/parallel.ts";
import { decrypt } from "../../../inventory/read.ts";
import { type StateRef, subjectOf } from "../../../inventory/reference.ts";
import { SHORTEST } from "../../../review/masking/secrets.ts";
import type { Schemas } from "../../../review/schemas/schemas.ts";
import { passphrasesOf } from "../../show.ts";
import type { OldKeys } from "../old-keys.ts";
import type { AuditResult } from "../result.ts";
import { type Contents, contentsOf, type Readable, type Sensitive } from "./contents.ts";
import { Finder } from "./in-use.ts";

// Which secrets were exposed, and whether they have been changed. Values are compared in memory. Neither a value nor
// anything computed from one leaves this folder.

export interface ExposedSecret {
  readonly deployment: string | null;
  readonly workspace: string | null;
  /** An attribute's address, `output.NAME`, `var.NAME` or `backend.NAME`. */
  readonly name: string;
  /** "live": a state in use still has an exposed value. "unknown": there is no state in use that could show it. */
  readonly state: "live" | "changed" | "unknown";
  /** When the first copy was written that has the value in question, in RFC 3339. Null where nothing kept that time. */
  readonly exposedSince: string | null;
  /** The exposed copies. */
  readonly locations: readonly string[];
  /** For a live one: the first few places that have it now, which a move may have changed. */
  readonly foundIn: readonly { readonly location: string; readonly name: string }[];
  /** Why it does not fail the audit although it is live. */
  readonly accepted: string | null;
}

export type Place = Pick<AuditResult, "deployment" | "workspace" | "location" | "lineage" | "lastWritten">;

/** One value under one name, with every copy that has it. */
interface Sighting extends Sensitive {
  readonly deployment: string | null;
  /** Its deployment, or the location of a state that has none. */
  readonly owner: string | null;
  readonly output?: string;
  readonly planOf?: Contents["planOf"];
  readonly places: Place[];
}

/** A state in use that was compared. */
interface Compared {
  readonly ref: StateRef;
  readonly lineage: string | undefined;
  readonly hasSecrets: boolean;
}

const MAX_FOUND = 5;

export class SecretList {
  readonly #schemas: Schemas;
  /** The contents of each copy whose result is not final yet, by the list of names that `namesIn` returned. */
  readonly #pending = new WeakMap<readonly string[], Omit<Contents, "values">>();
  readonly #sightings = new Map<string, Sighting>();
  /** By an output's name: whether any state has a sensitive one of that name. */
  readonly #outputs = new Map<string, boolean>();
  /** Each reason why the list may be short, with the location that it is about. */
  readonly #doubts = new Map<string, readonly [Concern, string]>();
  /** The lineages of the exposed copies, or the deployments of those that have none. */
  readonly #exposed = new Set<string | null>();
  readonly #found = new Map<string, ExposedSecret["foundIn"][number][]>();
  readonly #compared: Compared[] = [];
  readonly #oldKeys: OldKeys;
  #readAllInUse = true;

  constructor(schemas: Schemas, oldKeys: OldKeys) {
    this.#schemas = schemas;
    this.#oldKeys = oldKeys;
  }

  /** The names of the secrets in an exposed copy, for its result. Give that to `add` once it is final. */
  async namesIn(copy: Readable): Promise<readonly string[]> {
    const { values: _, ...contents } = await contentsOf(copy, this.#schemas);
    const names = [...new Set(contents.secrets.map(({ name }) => name))];
    this.#pending.set(names, contents);
    return names;
  }

  /** `state` is given for a file that no module owns, and is the location of its state. */
  add({ deployment, workspace, location, lastWritten, origin, secrets, ...result }: AuditResult, state?: string): void {
    const contents = secrets && this.#pending.get(secrets);
    if (!contents) return;
    const { planOf } = contents;
    const lineage = result.lineage ?? planOf ?? null;
    const written = origin ? (origin.written ?? origin.archived) : lastWritten;
    this.addAt(
      { deployment, workspace, location, lineage, lastWritten: written },
      [...contents.secrets, ...contents.copied].map((secret) => ({ ...secret, planOf })),
      state,
    );
    if (planOf !== null) this.#exposed.add(lineage ?? deployment);
    this.#noteOutputs(contents);
    for (const provider of contents.unknownProviders)
      this.#doubt(location, `no schema of ${provider} is known for some of its resources`);
    if (!contents.isWhole) this.#doubt(location, "its values could not all be read");
  }

  /** Records an archive copy that was not opened. Only its inside would tell whether its original was exposed. */
  addUnopened(location: string): void {
    const hint = "list them with `tofucrypt audit URL --secrets --config FILE`, for the URL of its state";
    this.#doubt(location, "it is an archive copy, and no key here is known to be its own", hint);
  }

  addAt(
    place: Place,
    secrets: readonly (Sensitive & Pick<Sighting, "planOf">)[],
    owner: string | null = place.deployment,
  ): void {
    const { deployment } = place;
    for (const secret of secrets) {
      // A user's name or a port beside a password is not what has to change.
      const long = secret.texts.filter(({ length }) => length >= SHORTEST);
      const texts = long.length > 0 ? long : secret.texts;
      const id = JSON.stringify([owner, secret.name, texts, secret.planOf]);
      memo(this.#sightings, id, () => ({ ...secret, texts, deployment, owner, places: [] })).places.push(place);
    }
  }

  /** Reads each state in use once more, so that none had to be kept. */
  async compareWith(states: readonly StateRef[], call: BatchOptions & TargetCall): Promise<void> {
    if (this.#sightings.size === 0 && this.#oldKeys.isEmpty) return;
    const finder = new Finder(new Set([...this.#sightings.values()].flatMap(({ texts }) => texts)));
    const compare = async (ref: StateRef): Promise<void> => {
      const { claim, label: location, read } = ref;
      try {
        const bytes = await read(call);
        if (!bytes || isEmpty(bytes)) return;
        const file = recognise(bytes);
        if (file.kind === "envelope" && claim.deployment.site.noKeys) return void this.#missedOne();
        const opened =
          file.kind === "envelope" ? await decrypt(claim, file, { signal: call.signal }) : { plaintext: file };
        if (opened.plaintext.kind !== "state") return;
        const contents = await contentsOf(opened.plaintext, this.#schemas);
        if (!contents.isWhole) this.#missedOne();
        this.#compared.push({ ref, lineage: opened.plaintext.lineage, hasSecrets: contents.secrets.length > 0 });
        this.#noteOutputs(contents);
        contents.secrets.push({ name: "the passphrase", texts: await passphrasesOf(claim, opened) });
        for (const [text, names] of finder.search(contents))
          for (const name of names) memo(this.#found, text, () => []).push({ location, name });
      } catch (error) {
        // The state's own result has this error.
        if (!(error instanceof TofucryptError)) throw error;
        this.#missedOne();
      }
    };
    const inUse = states.filter(({ claim }) => claim.live ?? claim.mayBeLive);
    await forEachInParallel(inUse, call, compare);
    call.signal?.throwIfAborted();
    this.#compared.sort((a, b) => (a.ref.label < b.ref.label ? -1 : 1));
  }

  /** Each secret once, and a stop for each that is live. `examined` are the states whose copies this run has seen. */
  judge(findings: Findings, examined: ReadonlySet<StateRef>): ExposedSecret[] {
    const states = new Map(this.#compared.map(({ lineage, ref }) => [lineage, ref]));
    const sightings = [...this.#sightings.values()]
      .filter((each) => this.#isSecret(each))
      .map((each) => underOwner(each, each.planOf ? states.get(each.planOf) : undefined));
    const stateOf = this.#judgeAmong(sightings);
    const byName = new Map<string, Sighting[]>();
    for (const each of sightings) memo(byName, JSON.stringify([each.owner, each.name]), () => []).push(each);
    const secrets = [...byName]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([, same]) =>
        byWorkspace(same).map(([workspace, own]) => [this.#entry(workspace, own, stateOf), own[0]?.owner] as const),
      );

    for (const [concern, location] of this.#doubts.values()) findings.add(concern, { location });
    for (const { ref, lineage, hasSecrets } of this.#oldKeys.isEmpty ? [] : this.#compared) {
      const hasCopy = this.#exposed.has(lineage ?? null) || this.#exposed.has(ref.claim.deployment.name);
      if (hasSecrets && !hasCopy && examined.has(ref)) findings.add(NO_COPY, subjectOf(ref));
    }
    return secrets.map(([secret, owner]) => {
      const { state, deployment, name } = secret;
      const subject = { deployment, location: owner && owner !== "." ? `${owner}/${name}` : name };
      return state === "changed" ? secret : { ...secret, accepted: findings.add(CONCERNS[state], subject).accepted };
    });
  }

  /** A value counts as changed only if a state that had it has been read, and no state in use has it now. */
  #judgeAmong(sightings: readonly Sighting[]): (sighting: Sighting) => ExposedSecret["state"] {
    const compared = new Set(this.#compared.flatMap(({ lineage, ref }) => [lineage, ref.claim.deployment.name]));
    const hasSuccessor = ({ places }: Sighting): boolean =>
      places.some(({ lineage, deployment }) => compared.has(lineage ?? deployment ?? ""));
    const comparedTexts = new Set(sightings.flatMap((each) => (!each.isInput && hasSuccessor(each) ? each.texts : [])));
    return (sighting) => {
      const { texts, planOf } = sighting;
      if (texts.some((text) => this.#found.has(text))) return "live";
      const wasReplaced = (hasSuccessor(sighting) || planOf === null) && texts.every((text) => comparedTexts.has(text));
      // An old passphrase counts as changed here, since the audit fails by itself while that key opens any file.
      const isRetired = texts.every((text) => this.#oldKeys.hasPassphrase(text));
      return this.#readAllInUse && texts.length > 0 && (wasReplaced || isRetired) ? "changed" : "unknown";
    };
  }

  #entry(
    workspace: string | null,
    sightings: readonly Sighting[],
    stateOf: (sighting: Sighting) => ExposedSecret["state"],
  ): ExposedSecret {
    const states = sightings.map(stateOf);
    const state = (["live", "unknown"] as const).find((each) => states.includes(each)) ?? "changed";
    const decisive = sightings.filter((_, i) => states[i] === state);
    const [{ deployment, name }] = sightings as [Sighting];
    const found = decisive.flatMap(({ texts }) => texts.flatMap((text) => this.#found.get(text) ?? []));
    const order = (each: (typeof found)[number]): string =>
      `${Number(each.name !== name)} ${each.location} ${each.name}`;
    const foundIn = [...new Map(found.map((each) => [order(each), each]))].sort(([a], [b]) => (a < b ? -1 : 1));
    return {
      ...{ deployment, workspace, name, state },
      exposedSince:
        decisive.flatMap(({ places }) => places.flatMap(({ lastWritten }) => lastWritten ?? [])).sort()[0] ?? null,
      locations: [...new Set(sightings.flatMap(({ places }) => places.map(({ location }) => location)))].sort(),
      foundIn: foundIn.slice(0, MAX_FOUND).map(([, each]) => each),
      accepted: null,
    };
  }

  /** A copied output is a secret if a state that the run has read marks an output of that name. */
  #isSecret({ output, texts, places }: Sighting): boolean {
    if (output === undefined) return true;
    for (const { location } of this.#outputs.has(output) ? [] : places)
      this.#doubt(location, "it has copied outputs of a state that was not read");
    return texts.length > 0 && this.#outputs.get(output) === true;
  }

  #noteOutputs({ outputs }: Pick<Contents, "outputs">): void {
    for (const { name, sensitive } of outputs) this.#outputs.set(name, sensitive || this.#outputs.get(name) === true);
  }

  #doubt(location: string, cause: string, hint = SCHEMAS): void {
    const message = `${cause}, so the list of secrets may be short`;
    this.#doubts.set(`${location} ${cause}`, [{ code: "secrets-incomplete", message, hint }, location]);
  }

  #missedOne(): void {
    this.#readAllInUse = false;
  }
}

const SCHEMAS =
  "look at it with `tofucrypt show`. For a missing schema, pass --schemas with the output of `tofu providers schema -json`";

/** `migrate` overwrites a state that has no versions, and a rewrite of git's history drops the copies there. */
const NO_COPY: Concern = {
  code: "secrets-incomplete",
  message: "it has secrets, and no copy from under the old key is left to show whether they have been changed",
  hint: "if that key ever opened it, run `tofucrypt backup -o FOLDER` before you change them, and pass --exposed FOLDER. If not, accept this",
};

const CONCERNS = {
  live: {
    code: "secret-live",
    message: "it was exposed, and a state in use still has it",
    hint: "once the states are under a safe key, replace each secret and apply. Accept a name that is no secret",
  },
  unknown: {
    code: "secrets-incomplete",
    message: "it was exposed, and no state in use shows whether it has been changed",
    hint: "change it where it is kept",
  },
} as const;

/** A plan's secrets are listed with those of the state that it was made from, wherever the plan lies. */
function underOwner(sighting: Sighting, state: StateRef | undefined): Sighting {
  if (!state || state.claim.basis === "url") return sighting;
  const { deployment, workspace = null } = state.claim;
  const places = sighting.places.map((place) => ({ ...place, workspace }));
  return { ...sighting, deployment: deployment.name, owner: deployment.name, places };
}

/** A copy whose workspace is not known is listed with the first workspace that has the same name exposed. */
function byWorkspace(sightings: readonly Sighting[]): [string | null, Sighting[]][] {
  const known = [
    ...new Set(sightings.flatMap(({ places }) => places.flatMap(({ workspace }) => workspace ?? []))),
  ].sort();
  const [first = null] = known;
  const own = (workspace: string | null): Sighting[] =>
    sightings
      .map((each) => ({ ...each, places: each.places.filter((place) => (place.workspace ?? first) === workspace) }))
      .filter(({ places }) => places.length > 0);
  return (known.length > 0 ? known : [null]).map((workspace) => [workspace, own(workspace)]);
}
