import { quoted } from "../../core/go-quote.ts";
import { type Expression, nodesOf, type Reference, references } from "../../hcl/index.ts";
import { keySuffix } from "../address.ts";

// The `references` of an expression, as OpenTofu lists them: each reference whole, and then shortened step by step, down
// to the object that it names.

type Steps = Reference["path"];

/** These are followed by one name. */
const NAMESPACES = ["var", "local", "each", "count", "path", "terraform", "tofu"];
const MODES = ["data", "ephemeral", "resource"];

/** Only OpenTofu counts the functions of providers. */
export function referencesOf(expressions: readonly Expression[], withFunctions: boolean): string[] {
  const called = withFunctions ? expressions.flatMap(nodesOf) : [];
  return [
    ...expressions.flatMap(references).flatMap((reference) => {
      const { subject, rest, around } = split(reference);
      const longer = rest.map(
        (_, i) =>
          subject +
          rest
            .slice(0, rest.length - i)
            .map(stepText)
            .join(""),
      );
      return subject === "" ? [] : [...longer, subject, ...around];
    }),
    ...called.flatMap((node) => (node.kind === "call" && node.name.startsWith("provider::") ? node.name : [])),
  ];
}

/** The object that an item of `depends_on` names. */
export function subjectOf(expression: Expression): string {
  const [reference] = references(expression);
  return reference ? split(reference).subject : "";
}

/** `around` is the resource or module of which the subject is an instance or an output. No subject is no reference. */
function split({ root, path }: Reference): { subject: string; rest: Steps; around: string[] } {
  const count = root === "self" ? 0 : MODES.includes(root) ? 2 : 1;
  const names = path.slice(0, count).flatMap(({ name, indexed }) => (indexed ? [] : name));
  if (names.length < count) return { subject: "", rest: [], around: [] };
  const object = [...(root === "resource" ? [] : [root]), ...names].join(".");
  const rest = path.slice(count);
  if (root === "self" || NAMESPACES.includes(root)) return { subject: object, rest, around: [] };

  const key = rest[0]?.indexed ? rest.shift() : undefined;
  const instance = object + keySuffix(key && (key.isText ? key.name : Number(key.name)));
  const output = root === "module" ? rest.shift() : undefined;
  if (output) return { subject: `${instance}.${output.name}`, rest, around: [instance] };
  return { subject: instance, rest, around: key ? [object] : [] };
}

function stepText({ name, indexed, isText }: Steps[number]): string {
  if (!indexed) return `.${name}`;
  return `[${isText ? quoted(name) : Number.isNaN(Number(name)) ? "..." : Number(name)}]`;
}
