import { memo } from "../../core/memo.ts";
import { type Data, KeyValue, mapParts, Sensitive, type Step, textOf, Unknown } from "../data.ts";
import { kindOfType, type Type, typeAt } from "../types.ts";
import type { Version } from "./doubts.ts";
import { isNamedSecret, isSecretName, redacted } from "./guesses.ts";
import { Marks } from "./marks.ts";
import type { Secret, Secrets } from "./secrets.ts";

// The one place that decides which values may be seen. Everything that prints a value gets it from here.

export interface Masking {
  /** Sensitive values may be seen. What feeds the key stays masked. */
  readonly showSensitive: boolean;
  /** The passphrases that opened the files. */
  readonly passphrases: readonly string[];
  /** The user's patterns. A value is masked if it or its name matches, also with `showSensitive`. */
  readonly matches?: ((text: string) => boolean) | undefined;
  /** A script reads the values in place of `tofu output`, so nothing is masked on a guess. */
  readonly isForScripts?: boolean | undefined;
}

/** The ids under which outputs and variables are versions, each as a map of one name. */
export const [OUTPUTS, VARIABLES] = ["output", "var"] as const;

/** Masks the values of one file, or of two versions of one. */
export class Masker {
  readonly #masking: Masking;
  readonly #versions: readonly Version[];
  /** By id, the marks of all its versions: a value that becomes sensitive, or ceases to be, is masked in each. */
  readonly #marks = new Map<string, Marks>();
  readonly #doubts = new Map<string, string>();
  #secrets: Secrets | undefined;

  private constructor(versions: readonly Version[], masking: Masking) {
    this.#masking = masking;
    this.#versions = masking.showSensitive ? [] : versions;
    for (const { id, marks } of this.#versions) for (const path of marks) this.marksOf(id).add(path);
  }

  /** What is sensitive in one file. */
  static secretsIn(versions: readonly Version[], masking: Masking): Secret[] {
    return new Masker(versions, masking).#found();
  }

  /** `secrets` are those of this file, and of all that are shown with it. */
  static for(versions: readonly Version[], secrets: Secrets, masking: Masking): Masker {
    const masker = new Masker(versions, masking);
    masker.#extend(secrets);
    return masker;
  }

  #found(): Secret[] {
    return this.#versions.flatMap(({ id, value }) =>
      Array.from(this.marksOf(id).partsIn(value), ([name, part]): Secret => {
        const isDeclared = id === VARIABLES || isSecretName(name);
        return { value: part, short: this.#masking.isForScripts ? "none" : isDeclared ? "all" : "not-words" };
      }),
    );
  }

  /** Marks the doubtful values, and the copies of secrets. The mark covers that place in every version of the object. */
  #extend(secrets: Secrets): void {
    this.#secrets = secrets;
    for (const { id, value, doubt } of this.#versions) {
      for (const path of doubt?.paths ?? []) this.marksOf(id).add(path);
      if (doubt) memo(this.#doubts, id, () => doubt.reason);
      this.marksOf(id).addWhere(value, (part) => secrets.areIn(part));
    }
  }

  marksOf(id: string): Marks {
    return memo(this.#marks, id, () => new Marks());
  }

  /** Why values that have no mark are masked too, if they are. */
  doubtAbout(id: string): string | undefined {
    return this.#doubts.get(id);
  }

  /** Masks one of the versions. The names of its attributes come from the provider, so they always stay. */
  version(id: string, value: Data, type?: Type): Data {
    const marks = this.marksOf(id);
    const isCovered = marks.covers(value);
    // With `showSensitive`, the versions have not been searched.
    const secrets = this.#masking.showSensitive ? this.#secrets : undefined;
    return mapParts(value, (part, step) =>
      this.#part(value, step, part, type, isCovered ? WHOLE : marks.below.get(step), secrets),
    );
  }

  /** Masks an output or a variable that is among the versions. */
  named(id: typeof OUTPUTS | typeof VARIABLES, name: string, value: Data): Data {
    return (this.version(id, new Map([[name, value]])) as Map<string, Data>).get(name) as Data;
  }

  /** Masks any other value, such as a message or a constant in the configuration. */
  loose(value: Data, isSensitive = false, name = ""): Data {
    const marks = isSensitive && !this.#masking.showSensitive ? WHOLE : undefined;
    return this.#part(new Map([[name, value]]), name, value, undefined, marks, this.#secrets);
  }

  /** `type` is that of `whole`, and `marks` are those of `part`. */
  #part(whole: Data, step: Step, part: Data, type: Type, marks: Marks | undefined, secrets: Secrets | undefined): Data {
    if (part === null || part instanceof Unknown) return part;
    const { showSensitive, matches, isForScripts } = this.#masking;
    if (secrets?.areIn(part)) return showSensitive ? new KeyValue(part) : new Sensitive(part);
    if (marks?.covers(part)) return new Sensitive(part);
    if (matches && [step, textOf(part)].some((text) => typeof text === "string" && matches(text)))
      return new Sensitive(part);
    if (typeof part === "string" && !showSensitive && !isForScripts) {
      // Whether an attribute is a secret is for its schema to say, so only the names that users chose count.
      if (isNamedSecret(whole, step, part, kindOfType(type) !== "object")) return new Sensitive(part);
      const shown = redacted(part);
      return shown === part ? part : new Sensitive(part, shown);
    }
    const inner = typeAt(type, step);
    return mapParts(part, (item, key) => this.#part(part, key, item, inner, marks?.below.get(key), secrets));
  }
}

const WHOLE = new Marks([[]]);
