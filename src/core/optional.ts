import { configError } from "./errors.ts";
import { systemCode } from "./system-error.ts";

/** Loads an optional dependency, and names it if it was left out of the installation. */
export async function importOptional<T>(name: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (systemCode(error) !== "ERR_MODULE_NOT_FOUND") throw error;
    throw configError(
      `this needs the package ${name}, which is not installed`,
      `add it with \`npm install ${name}\`, or install tofucrypt without --omit=optional`,
    );
  }
}
