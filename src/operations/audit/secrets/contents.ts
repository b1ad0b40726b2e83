import { credentialsIn } from "../../../config/backend.ts";
import { hasCode } from "../../../core/errors.ts";
import { once } from "../../../core/memo.ts";
import type { Copy } from "../../../format/copies.ts";
import { JsonSyntaxError } from "../../../format/json-scanner.ts";
import { planEntry } from "../../../format/plan-entry.ts";
import { openPlan, PLAN } from "../../../format/plan-file.ts";
import { summariseState } from "../../../format/state-summary.ts";
import { Budget, type Data, isList, isMapping, partAt, partsOf, type Step, textOf } from "../../../review/data.ts";
import { readDeclarations } from "../../../review/declarations.ts";
import { parseData, toJson } from "../../../review/json.ts";
import { isSecretName, secretsIn } from "../../../review/masking/guesses.ts";
import { isPublic, isSettingOf } from "../../../review/masking/harmless.ts";
import type { Marked, Output, Path, ResourceObject } from "../../../review/model.ts";
import { ValueReader } from "../../../review/msgpack.ts";
import { readPlan } from "../../../review/read-plan.ts";
import { readState } from "../../../review/read-state.ts";
import { type Field, misfitsIn, type Schema } from "../../../review/schemas/schema.ts";
import type { Schemas } from "../../../review/schemas/schemas.ts";

// What one state, plan or dump gives away. The values stay in memory, and only names reach a report.

export interface Sensitive {
  /** An attribute's address, `output.NAME`, `var.NAME` or `backend.NAME`. */
  readonly name: string;
  /** What in its value has to change. None where that could not be read. */
  readonly texts: readonly string[];
  /** No state holds a variable or a backend's setting, so its absence from one shows nothing. */
  readonly isInput?: boolean;
}

export interface Contents {
  readonly secrets: Sensitive[];
  /** The outputs that it has copied from other states. A copy has lost its mark. */
  readonly copied: (Sensitive & { readonly output: string })[];
  readonly outputs: Pick<Output, "name" | "sensitive">[];
  /** Every value of a state, by the name of its resource or output. */
  readonly values: (readonly [string, Data])[];
  /** The providers of which a schema is missing. */
  readonly unknownProviders: Set<string>;
  /** For a plan: the lineage of the state that it was made from. A module's first plan has none. */
  planOf?: string | null;
  /** False where its values could not be read. */
  isWhole: boolean;
}

export type Readable = Pick<Copy, "kind" | "bytes"> & Partial<Copy>;

export async function contentsOf({ kind, bytes, form }: Readable, schemas: Schemas): Promise<Contents> {
  const all: Contents = {
    secrets: [],
    copied: [],
    outputs: [],
    values: [],
    unknownProviders: new Set(),
    isWhole: true,
  };
  const state = (): Uint8Array | undefined => (kind === "plan" ? planEntry(bytes, "tfstate") : bytes);
  const marked = once(() => beginnings(markedNames(state)));
  try {
    if (form === "dump") addDump(all, parseData(bytes, new Budget()));
    else if (kind === "plan") await addPlan(all, bytes, schemas, marked);
    else {
      const { objects, outputs } = readState(bytes, schemas.forState);
      for (const object of objects) addObject(all, object, object, marked);
      addOutputs(all, outputs);
    }
  } catch (error) {
    if (!isUnreadable(error)) throw error;
    // The names may still be there, as in a state of Terraform 0.11.
    const names =
      form === "dump" ? [] : markedNames(state).filter((name) => !all.secrets.some((each) => each.name === name));
    all.secrets.push(...names.map((name) => ({ name, texts: [] })));
    all.isWhole = false;
  }
  return all;
}

/**
 * The strings and numbers in a value, without harmless settings such as a region. A password inside a document is also
 * listed alone, since the document may change while the password stays.
 */
function textsIn(value: Data = null, name?: Step): string[] {
  const text = textOf(value);
  if (text) return isPublic(text) && !isSecretName(name) ? [] : [text, ...secretsIn(text)];
  return [...partsOf(value)].flatMap(([key, part]) => (isSettingOf(value, key, part) ? [] : textsIn(part, key)));
}

function add({ secrets }: Contents, name: string, value: Data | undefined, isInput = false): void {
  const texts = textsIn(value, name);
  if (texts.length > 0 || value === undefined) secrets.push({ name, texts, isInput });
}

function addOutputs(all: Contents, outputs: readonly Pick<Output, "name" | "value" | "sensitive">[]): void {
  for (const { name, value, sensitive } of outputs) {
    all.outputs.push({ name, sensitive });
    all.values.push([`output.${name}`, value]);
    if (sensitive) add(all, `output.${name}`, value);
  }
}

function addObject(all: Contents, object: ResourceObject, side: Marked, marked: () => Set<string>): void {
  const { address, deposed, provider, schema } = object;
  const { value, marks, schemaMarks } = side;
  if (value === null) return;
  const base = address.text + (deposed ? ` (deposed ${deposed})` : "");
  all.values.push([base, value]);
  for (const path of [...marks, ...schemaMarks.filter((each) => valueAt(value, each) !== undefined)])
    add(all, nameOf(base, path, schema, marked), valueAt(value, path));
  if (address.type === "terraform_remote_state") addRemoteState(all, base, value);
  else if (!schema || (address.mode === "data" && outgrows(value, schema))) all.unknownProviders.add(provider);
}

/** A newer provider has added an attribute. A state marks those of a resource by itself, but not those of a data source. */
function outgrows(value: Data, schema: Schema): boolean {
  return misfitsIn(value, schema).some(
    ({ cause, path }) => cause === "unlisted" && textsIn(valueAt(value, path)).length > 0,
  );
}

function addRemoteState(all: Contents, base: string, value: Data | undefined): void {
  for (const [output, part] of partsOf(partAt(value, "outputs") ?? null))
    all.copied.push({ name: `${base}.outputs.${output}`, output: String(output), texts: textsIn(part, output) });
  for (const [name, text] of credentialsIn(toJson(partAt(value, "config") ?? null)))
    add(all, `${base}.config.${name}`, text);
}

async function addPlan(all: Contents, archive: Uint8Array, schemas: Schemas, marked: () => Set<string>): Promise<void> {
  const { prior, changes, outputs, variables } = readPlan(archive, schemas);
  all.planOf = prior.lineage || null;
  for (const object of prior.objects) addObject(all, object, object, marked);
  for (const change of changes) for (const side of [change.before, change.after]) addObject(all, change, side, marked);
  addOutputs(all, [...prior.outputs, ...outputs]);

  const declared = await readDeclarations(archive, []);
  if (!declared && variables.size > 0) all.isWhole = false;
  for (const [name, { sensitive, keyRole, fallback = null }] of declared ?? [])
    if (sensitive || keyRole === "secret") add(all, `var.${name}`, variables.get(name) ?? fallback, true);
  const backend = openPlan(archive).message(PLAN.backend).message(2).bytes(1);
  const settings = backend.length > 0 ? new ValueReader(new Budget()).read(backend, undefined).value : null;
  for (const [name, text] of credentialsIn(toJson(settings))) add(all, `backend.${name}`, text, true);
}

/** A mark that does not fit the value, such as a set's element, covers the whole collection. Undefined if it leads nowhere. */
function valueAt(whole: Data, path: Path): Data | undefined {
  let value: Data | undefined = whole;
  for (const step of path) {
    if (!(typeof step === "number" ? isList(value) : isMapping(value))) return value;
    value = partAt(value, step);
  }
  return value;
}

/** A secret's name. It ends at the first key of a map, which may be secret too. The schema or the marks tell which that is. */
function nameOf(base: string, path: Path, schema: Field | undefined, marked: () => Set<string>): string {
  let [name, field] = [base, schema];
  for (const [i, step] of path.entries()) {
    const [longer, inner] = [
      `${name}.${step}`,
      field?.collection === "map" ? undefined : field?.fields?.get(String(step)),
    ];
    if (typeof step === "number") name += "[*]";
    else if (i === 0 || inner || marked().has(longer)) [name, field] = [longer, inner];
    else return `${name}[*]`;
  }
  return name;
}

/** What a state marks, as far as that can be read. */
function markedNames(state: () => Uint8Array | undefined): string[] {
  try {
    const bytes = state();
    const { resources = [], outputs = [] } = bytes?.length ? summariseState(bytes, true) : {};
    return [
      ...resources.flatMap(({ address, sensitiveAttributes }) =>
        sensitiveAttributes.map((name) => `${address}.${name}`),
      ),
      ...outputs.flatMap(({ name, sensitive }) => (sensitive ? `output.${name}` : [])),
    ];
  } catch (error) {
    if (isUnreadable(error)) return [];
    throw error;
  }
}

/** Every prefix of each name that ends at a step, as `a`, `a.b` and `a.b[0]` for the last. */
function beginnings(names: readonly string[]): Set<string> {
  return new Set(names.flatMap((name) => Array.from(name.matchAll(/[.[]|$/g), ({ index }) => name.slice(0, index))));
}

/** A dump does not tell an attribute from a map's key, which may be a value. So only the outermost names are given. */
function addDump(all: Contents, dump: Data): void {
  const at = (value: Data | undefined, ...path: string[]): Data => path.reduce(partAt, value) ?? null;
  const items = (value: Data): Data[] => Array.from(partsOf(value), ([, item]) => item);
  /** `marks` has the shape of `value`, with true for each sensitive part. */
  const markedParts = (marks: Data, value: Data | undefined): Data =>
    marks === true
      ? (value ?? null)
      : Array.from(partsOf(marks), ([step, inner]) => markedParts(inner, partAt(value, step)));
  const addModule = (module: Data): void => {
    for (const resource of items(at(module, "resources"))) {
      const [base, values] = [textOf(at(resource, "address")), at(resource, "values")];
      for (const [name, marks] of partsOf(at(resource, "sensitive_values")))
        add(all, `${base}.${name}`, markedParts(marks, partAt(values, name)));
      if (at(resource, "type") === "terraform_remote_state") addRemoteState(all, `${base}`, values);
    }
    items(at(module, "child_modules")).forEach(addModule);
  };
  for (const values of [at(dump, "prior_state", "values"), at(dump, "values"), at(dump, "planned_values")]) {
    addModule(at(values, "root_module"));
    for (const [name, output] of partsOf(at(values, "outputs")))
      addOutputs(all, [
        { name: String(name), value: at(output, "value"), sensitive: at(output, "sensitive") === true },
      ]);
  }
  for (const [name, declared] of partsOf(at(dump, "configuration", "root_module", "variables")))
    if (at(declared, "sensitive") === true) add(all, `var.${name}`, at(dump, "variables", String(name), "value"), true);
}

function isUnreadable(error: unknown): boolean {
  return error instanceof JsonSyntaxError || hasCode(error, "malformed", "limit", "refused");
}
