import { createHash } from "node:crypto";

export const RESOURCES = 'resource "terraform_data" "none" { count = 0 }\n';
const ATTRIBUTE_BYTES = 200;
/** `tofu refresh` slows down with each instance, so a higher count would flatter us. */
const MOST_INSTANCES = 500;

/** A state of about `size` bytes that OpenTofu accepts: instances of 5 KB or more, each a map of strings twice over. */
export function stateOfSize(size) {
  const hex = (text) => createHash("sha256").update(text).digest("hex");
  const count = Math.min(MOST_INSTANCES, Math.ceil(size / 5000));
  const length = Math.round(size / count / ATTRIBUTE_BYTES);
  const value = Object.fromEntries(
    Array.from({ length }, (_, i) => [`attribute_${i}`, `arn:made-up:${hex(`${i}`)}/ID`]),
  );
  const typed = { value, type: ["map", "string"] };
  const template = JSON.stringify({
    index_key: "KEY",
    schema_version: 0,
    attributes: { id: "ID", input: typed, output: typed, triggers_replace: null },
    sensitive_attributes: [],
  });
  const instances = Array.from({ length: count }, (_, i) =>
    Buffer.from((i > 0 ? "," : "") + template.replace('"KEY"', i).replaceAll("ID", i)),
  );
  const resource =
    '{"mode":"managed","type":"terraform_data","name":"item","provider":"provider[\\"terraform.io/builtin/terraform\\"]","instances":[';
  const head = `{"version":4,"terraform_version":"1.11.5","serial":1,"lineage":"0c7a4b6e-1111-2222-3333-444455556666","outputs":{},"resources":[${resource}`;
  return { count, bytes: Buffer.concat([Buffer.from(head), ...instances, Buffer.from(']}],"check_results":null}\n')]) };
}

/** Default PBKDF2 under each name, the first as the primary method and the second as its fallback. */
export function configuration(primary, fallback) {
  const blocks = [primary, fallback].filter(Boolean).map(
    (name) => `key_provider "pbkdf2" "${name}" { passphrase = "a made-up passphrase: ${name}" }
      method "aes_gcm" "${name}" { keys = key_provider.pbkdf2.${name} }\n`,
  );
  const rest = fallback ? `fallback { method = method.aes_gcm.${fallback} }\n` : "";
  return `terraform {\nencryption {\n${blocks.join("")}state {\nmethod = method.aes_gcm.${primary}\n${rest}}\n}\n}\n${RESOURCES}`;
}

/** About `size` bytes of ordinary resources. */
export function unrelatedHcl(size) {
  const block = (i) => `# Service ${i}, behind the shared load balancer.
resource "aws_ecs_service" "service_${i}" {
  name            = "\${var.prefix}-service-${i}"
  cluster         = aws_ecs_cluster.main.id
  desired_count   = var.production ? 3 : 1
  security_groups = [for group in aws_security_group.all : group.id if group.tags["tier"] == "app"]
  tags            = merge(local.tags, { Name = "service-${i}", Port = ${8000 + i} })

  load_balancer {
    target_group_arn = aws_lb_target_group.all[${i}].arn
    container_port   = 8080
  }
}

`;
  return Array.from({ length: Math.ceil(size / block(1000).length) }, (_, i) => block(i)).join("");
}

/** Input for `git fast-import`: each commit changes one of 500 files of 4 KB, and each 500th also changes a state. */
export function* historyOf(commits, state) {
  const file = (path, content) => `M 644 inline ${path}\ndata ${Buffer.byteLength(content)}\n${content}\n`;
  const hcl = unrelatedHcl(4000);
  for (let i = 0; i < commits; i++) {
    yield `commit refs/heads/main\ncommitter Test <test@example.com> ${1.6e9 + 60 * i} +0000\ndata 7\nChange\n`;
    yield file(`modules/m${i % 50}/f${i % 500}.tf`, `# Revision ${i}\n${hcl}`);
    if (i % 500 === 0) yield file("terraform.tfstate", state.replace('"serial":1,', `"serial":${i},`));
  }
}

/** Resources in groups of a hundred, since one large `count` slows the planning. Each has a secret of its own. */
export function manyResources(count) {
  const group = (_, i) => `resource "terraform_data" "group${i}" {
  count = 100
  input = { name = "new-\${count.index}", secret = sensitive("new-secret-${i}-\${count.index}") }
}\n`;
  return Array.from({ length: count / 100 }, group).join("");
}

/** A state in which each of `manyResources` has other values. */
export function stateOfResources(count) {
  const instance = (group, i) => {
    const input = {
      value: { name: `old-${i}`, secret: `old-secret-${group}-${i}` },
      type: ["object", { name: "string", secret: "string" }],
    };
    return {
      index_key: i,
      schema_version: 0,
      attributes: { id: `${group}-${i}`, input, output: input, triggers_replace: null },
      sensitive_attributes: [["input", "secret"].map((value) => ({ type: "get_attr", value }))],
    };
  };
  const resources = Array.from({ length: count / 100 }, (_, group) => ({
    mode: "managed",
    type: "terraform_data",
    name: `group${group}`,
    provider: 'provider["terraform.io/builtin/terraform"]',
    instances: Array.from({ length: 100 }, (_, i) => instance(group, i)),
  }));
  return JSON.stringify({
    version: 4,
    terraform_version: "1.11.5",
    serial: 1,
    lineage: "bench",
    outputs: {},
    resources,
  });
}
