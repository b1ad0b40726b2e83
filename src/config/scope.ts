import { memo, once } from "../core/memo.ts";
import { joinTraits, type Traits } from "../core/settings.ts";
import {
  type Attribute,
  calls,
  type Expression,
  errorAt,
  evaluate,
  type Files,
  type Functions,
  limitAt,
  loadFunctions,
  objectOf,
  type Reference,
  references,
  stringOf,
  type Value,
} from "../hcl/index.ts";

export interface Evaluated extends Traits {
  readonly value: Value;
}

export interface Surroundings {
  /** Undefined when it is not declared. */
  variable(name: string): Promise<Value | undefined>;
  local(name: string): Promise<Attribute | undefined>;
  readonly workspace: string;
  /** `path.cwd`: where the command was started, before any -C. */
  readonly cwd: string;
  readonly files?: Files | undefined;
  /** `path.module`, for a child module. */
  readonly modulePath?: string | undefined;
  /** Beside OpenTofu's own. */
  readonly functions?: Functions | undefined;
}

const MAX_CHAIN = 10_000;

/** OpenTofu's static evaluation: what is known before `init`, for one workspace. */
export class Scope {
  sawWorkspace = false;
  readonly #surroundings: Surroundings;
  readonly #locals = new Map<string, Evaluated>();
  readonly #functions: () => Promise<Functions> = once(async () => {
    const { functions } = this.#surroundings;
    return functions ? new Map([...(await loadFunctions()), ...functions]) : loadFunctions();
  });
  /** Shared, or a configuration could spend the limit again in each local. */
  readonly #work = { steps: 0 };

  constructor(surroundings: Surroundings) {
    this.#surroundings = surroundings;
  }

  /**
   * As in OpenTofu, every reference is resolved first, so a missing variable is an error even inside `try`.
   * `roots` are further names, such as `method`, that only this expression may use.
   */
  async evaluate(
    expression: Expression,
    roots: ReadonlyMap<string, Value> = new Map(),
    pendingLocals: Set<string> = new Set(),
  ): Promise<Evaluated> {
    const found = new Map<string, Map<string, Value>>();
    let traits: Traits = { writtenIn: [expression.at.source.name] };
    for (const reference of references(expression)) {
      if (roots.has(reference.root)) continue;
      const name = nameOf(reference);
      const resolved = await this.#resolve(reference, name, pendingLocals);
      memo(found, reference.root, () => new Map()).set(name, resolved.value);
      traits = joinTraits(traits, resolved);
    }
    const { files } = this.#surroundings;
    const pathsRead = new Set<string>();
    const value = evaluate(
      expression,
      {
        variables: new Map([...roots, ...Array.from(found, ([root, entries]) => [root, objectOf(entries)] as const)]),
        functions: calls(expression).length > 0 ? await this.#functions() : undefined,
        files: files && {
          ...files,
          read(path) {
            pathsRead.add(/^([/\\]|\w:)/.test(path) ? path : `${files.folder}/${path}`);
            return files.read(path);
          },
        },
        onImpure(impure) {
          traits = joinTraits(traits, { impure });
        },
      },
      this.#work,
    );
    return { value, ...joinTraits(traits, { files: [...pathsRead] }) };
  }

  async #resolve({ root, at }: Reference, name: string, pendingLocals: Set<string>): Promise<Evaluated> {
    const { workspace, cwd, modulePath = "." } = this.#surroundings;
    if (root === "var") {
      const value = await this.#surroundings.variable(name);
      if (!value) throw errorAt(at, `undeclared variable var.${name}`, `declare it with variable "${name}" {}`);
      return { value, variables: [name] };
    }
    if (root === "local") {
      const local = await this.#surroundings.local(name);
      if (!local) throw errorAt(at, `undeclared local value local.${name}`, "declare it in a locals block");
      if (pendingLocals.has(name)) throw errorAt(at, `local.${name} depends on itself`, "break the cycle");
      if (pendingLocals.size === MAX_CHAIN)
        throw limitAt(at, `locals depend on each other deeper than the limit of ${MAX_CHAIN}`);
      const result =
        this.#locals.get(name) ?? (await this.evaluate(local.expression, undefined, pendingLocals.add(name)));
      pendingLocals.delete(name);
      this.#locals.set(name, result);
      return result;
    }
    if (root === "path" && name === "root") return { value: stringOf(".") };
    if (root === "path" && name === "module") return { value: stringOf(modulePath) };
    if (root === "path" && name === "cwd") return { value: stringOf(cwd) };
    if (root === "path" || name !== "workspace")
      throw errorAt(at, `${root} has no such attribute before a plan`, ALLOWED);
    this.sawWorkspace = true;
    return { value: stringOf(workspace), usesWorkspace: true };
  }
}

const STATIC_ROOTS = ["var", "local", "path", "terraform", "tofu"];
const ALLOWED = "only var.NAME, local.NAME, path.module, path.root, path.cwd and terraform.workspace are known here";

/** An unknown root is not quoted: it may be a passphrase that lacks its quotes. */
function nameOf({ root, path: [step], at }: Reference): string {
  if (root === "key_provider")
    throw errorAt(
      at,
      "a key provider cannot be used here",
      "only the arguments keys and chain can refer to a key provider",
    );
  if (!STATIC_ROOTS.includes(root)) {
    throw errorAt(at, "a reference to something that is not known before a plan", `${ALLOWED}; text needs quotes`);
  }
  if (!step || step.indexed) throw errorAt(at, `${root} must be followed by a dot and a name`, ALLOWED);
  return step.name;
}
