import { TofucryptError } from "../../../core/errors.ts";
import type { Findings } from "../../../core/findings.ts";
import { memo } from "../../../core/memo.ts";
import type { TargetCall } from "../../../engine/engine.ts";
import { isEmpty, recognise } from "../../../format/recognise.ts";
import { type BatchOptions, inParallel } from "../../../inventory/parallel.ts";
import { decrypt } from "../../../inventory/read.ts";
import type { StateRef } from "../../../inventory/reference.ts";
import type { Schemas } from "../../../review/schemas/schemas.ts";
import type { AuditResult } from "../result.ts";
import { type Contents, contentsOf, type Readable, type Sensitive } from "./contents.ts";
import { Finder, SHORTEST } from "./in-use.ts";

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
  readonly places: Place[];
}

const MOST_FOUND = 5;

export class SecretList {
  readonly #schemas: Schemas;
  /** By the list of names in a result, until that result is final. */
  readonly #pending = new WeakMap<readonly string[], Omit<Contents, "values">>();
  readonly #sightings = new Map<string, Sighting>();
  /** By an output's name: whether any state has a sensitive one of that name. */
  readonly #outputs = new Map<string, boolean>();
  /** By a sentence on what may be missing: the copies that it is about. */
  readonly #doubts = new Map<string, Set<string>>();
  readonly #found = new Map<string, ExposedSecret["foundIn"][number][]>();
  /** The lineages and the deployments of the states in use that were compared. */
  readonly #compared = new Set<string | null | undefined>();
  #isComplete = true;

  constructor(schemas: Schemas) {
    this.#schemas = schemas;
  }

  /** The names of the secrets in an exposed copy, for its result. Give that to `add` once it is final. */
  async namesIn(copy: Readable): Promise<readonly string[]> {
    const { values: _, ...contents } = await contentsOf(copy, this.#schemas);
    const names = [...new Set(contents.secrets.map(({ name }) => name))];
    this.#pending.set(names, contents);
    return names;
  }

  /** `state` is given for a file that no module owns, and is the location of its state. */
  add({ deployment, workspace, location, lineage, lastWritten, origin, secrets }: AuditResult, state?: string): void {
    const contents = secrets && this.#pending.get(secrets);
    if (!contents) return;
    const written = origin ? (origin.written ?? origin.archived) : lastWritten;
    this.addAt(
      { deployment, workspace, location, lineage, lastWritten: written },
      [...contents.secrets, ...contents.copied],
      state,
    );
    this.#noteOutputs(contents);
    const doubt = (message: string): unknown => memo(this.#doubts, message, () => new Set()).add(location);
    for (const provider of contents.unknownProviders)
      doubt(`no schema of ${provider} is known for some of its resources`);
    if (!contents.isWhole) doubt("its values could not all be read");
  }

  addAt(place: Place, secrets: readonly Sensitive[], owner: string | null = place.deployment): void {
    const { deployment } = place;
    for (const secret of secrets) {
      // A user's name or a port beside a password is not what has to change.
      const long = secret.texts.filter(({ length }) => length >= SHORTEST);
      const texts = long.length > 0 ? long : secret.texts;
      const id = JSON.stringify([owner, secret.name, texts]);
      memo(this.#sightings, id, () => ({ ...secret, texts, deployment, owner, places: [] })).places.push(place);
    }
  }

  /** Reads each state in use once more, so that none had to be kept. */
  async compareWith(states: readonly StateRef[], call: BatchOptions & TargetCall): Promise<void> {
    if (this.#sightings.size === 0) return;
    const finder = new Finder(new Set([...this.#sightings.values()].flatMap(({ texts }) => texts)));
    const compare = async ({ claim, label: location, read }: StateRef): Promise<void> => {
      try {
        const bytes = await read(call);
        if (!bytes || isEmpty(bytes)) return;
        const file = recognise(bytes);
        if (file.kind === "envelope" && claim.deployment.site.noKeys) return void this.#missed();
        const state = file.kind === "envelope" ? (await decrypt(claim, file, { signal: call.signal })).plaintext : file;
        if (state.kind !== "state") return;
        const contents = await contentsOf(state, this.#schemas);
        if (!contents.isWhole) this.#missed();
        this.#compared.add(state.lineage).add(claim.deployment.name);
        this.#noteOutputs(contents);
        for (const [text, names] of finder.search(contents))
          for (const name of names) memo(this.#found, text, () => []).push({ location, name });
      } catch (error) {
        // The state's own result has this error.
        if (!(error instanceof TofucryptError)) throw error;
        this.#missed();
      }
    };
    const inUse = states.filter(({ claim }) => claim.live ?? claim.mayBeLive);
    for await (const _ of inParallel(inUse, call, compare));
    call.signal?.throwIfAborted();
  }

  /** Each secret once, and a stop for each that is live. */
  judge(findings: Findings): ExposedSecret[] {
    const sightings = [...this.#sightings.values()].filter((each) => this.#isSecret(each));
    const stored = new Set(sightings.flatMap(({ texts, isInput }) => (isInput ? [] : texts)));
    const byName = new Map<string, Sighting[]>();
    for (const each of sightings) memo(byName, JSON.stringify([each.owner, each.name]), () => []).push(each);
    const secrets = [...byName]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([, same]) =>
        byWorkspace(same).map(([workspace, own]) => [this.#entry(workspace, own, stored), own[0]?.owner] as const),
      );

    for (const [message, locations] of this.#doubts)
      for (const location of locations)
        findings.add(
          { code: "secrets-incomplete", message: `${message}, so the list of secrets may be short`, hint: SCHEMAS },
          { location },
        );
    return secrets.map(([secret, owner]) => {
      const { state, deployment, name } = secret;
      const subject = { deployment, location: owner && owner !== "." ? `${owner}/${name}` : name };
      return state === "changed" ? secret : { ...secret, accepted: findings.add(CONCERNS[state], subject).accepted };
    });
  }

  #entry(workspace: string | null, sightings: readonly Sighting[], stored: ReadonlySet<string>): ExposedSecret {
    const stateOf = ({ texts, places }: Sighting): ExposedSecret["state"] => {
      if (texts.some((text) => this.#found.has(text))) return "live";
      const hasSuccessor = places.some(({ lineage, deployment }) => this.#compared.has(lineage ?? deployment ?? ""));
      const isComparable = texts.length > 0 && texts.every((text) => stored.has(text));
      return this.#isComplete && hasSuccessor && isComparable ? "changed" : "unknown";
    };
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
      foundIn: foundIn.slice(0, MOST_FOUND).map(([, each]) => each),
      accepted: null,
    };
  }

  /** A copied output is a secret if a state that the run has read marks an output of that name. */
  #isSecret({ output, texts, places }: Sighting): boolean {
    if (output === undefined) return true;
    for (const { location } of this.#outputs.has(output) ? [] : places)
      memo(this.#doubts, "it has copied outputs of a state that was not read", () => new Set()).add(location);
    return texts.length > 0 && this.#outputs.get(output) === true;
  }

  #noteOutputs({ outputs }: Pick<Contents, "outputs">): void {
    for (const { name, sensitive } of outputs) this.#outputs.set(name, sensitive || this.#outputs.get(name) === true);
  }

  #missed(): void {
    this.#isComplete = false;
  }
}

const SCHEMAS =
  "look at it with `tofucrypt show`. For a missing schema, pass --schemas with the output of `tofu providers schema -json`";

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
