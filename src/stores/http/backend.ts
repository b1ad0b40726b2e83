import { about, configError, usageError } from "../../core/errors.ts";
import type { BackendType } from "../../core/store.ts";
import { isMasked, labelOf, parseAddress } from "./address.ts";
import { Server } from "./server.ts";
import { ARGUMENTS, readSettings } from "./settings.ts";
import { httpStore, STATE } from "./store.ts";

/** One state at one address, which is how GitLab keeps them. */
export const http: BackendType<typeof ARGUMENTS> = {
  arguments: ARGUMENTS,

  create(values, context) {
    const settings = readSettings(values, context.env, "backend");
    const store = httpStore(new Server(settings, context));
    // OpenTofu would take that other state's lock, so neither it nor none at all is right.
    const refuse = async (): Promise<never> => {
      throw configError(
        "TF_HTTP_LOCK_ADDRESS is for the state at TF_HTTP_ADDRESS, which is another state",
        "unset those variables, or give this backend its own lock_address and unlock_address",
      );
    };
    return {
      ...store,
      ...(settings.withheld.includes("TF_HTTP_LOCK_ADDRESS") && { lock: refuse, rehearseLock: refuse }),
      stateOf(workspace) {
        if (workspace === "default") return STATE;
        throw configError("the http backend has no workspaces", "use the default workspace");
      },
    };
  },

  /** There is no listing, so even a URL that ends in `/` is one state. */
  parseUrl(address) {
    const url = parseAddress(address);
    if (!url) throw usageError("this is not a valid URL", "percent-encode any / ? # or @ in a password");
    const label = labelOf(url);
    return {
      label,
      name: STATE,
      workspace: () => "default",
      open(values, context) {
        if (isMasked(url))
          throw about(label, usageError("its query is hidden", "give the real URL, or run this in its root module"));
        if (values.address !== undefined && values.address !== address)
          throw about(label, usageError("--backend-config address names another state", "give one or the other"));
        return httpStore(new Server(readSettings({ ...values, address }, context.env, "url"), context));
      },
    };
  },
};
