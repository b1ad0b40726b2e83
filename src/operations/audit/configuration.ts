import { credentialsIn } from "../../config/backend.ts";
import { readSavedBackend } from "../../config/saved-backend.ts";
import { hasCode } from "../../core/errors.ts";
import { asNote, type Concern } from "../../core/findings.ts";
import type { Deployment } from "../../deployments/deployment.ts";
import { advice, plaintextWrites, weakness } from "../../engine/check.ts";

// What an audit says of a deployment, apart from its files.

export async function adviceOn(deployment: Deployment): Promise<Concern[]> {
  const { folder, inputs, site, backend } = deployment;
  const concerns: Concern[] = [];
  // A deployment whose inputs failed has been reported already.
  if (inputs.declared?.failure) return concerns;
  try {
    const saved = await readSavedBackend(folder, inputs.env);
    const settings = saved && site.files.label(saved.path);
    if (saved && !inputs.declared && saved.type !== "local" && (await backend.type()) === "local") {
      const message = `${settings} names a ${saved.type} backend that is no longer configured, so its states were not examined`;
      const concern = { code: "not-covered", message } as const;
      concerns.push(site.localOnly ? asNote(concern) : concern);
    }
    const credentials = credentialsIn(saved?.config).map(([name]) => name);
    if (credentials.length > 0) {
      const message = `${settings} holds credentials in plaintext (${credentials.join(", ")}); pass them in the environment`;
      concerns.push({ code: "saved-credentials", message });
    }
    const engine = await deployment.keys();
    const hint = "give both state and plan a method that encrypts";
    for (const message of await plaintextWrites(engine)) {
      const concern = { code: "writes-plaintext", message, hint } as const;
      concerns.push(site.noKeys || inputs.declared?.runsTerraform ? asNote(concern) : concern);
    }
    concerns.push(...(await advice(engine)).map(weakness));
  } catch (error) {
    if (!hasCode(error, "config", "missing-variable", "io", "limit", "service", "refused")) throw error;
    // An audit without keys runs in hooks, where variables are usually not set.
    if (!site.noKeys) concerns.push(weakness(`the configuration could not be checked: ${error.message}`));
  }
  return concerns;
}
