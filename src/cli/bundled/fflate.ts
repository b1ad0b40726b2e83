import type * as Fflate from "fflate";

// fflate builds its tables as it loads, and most runs meet no zip archive. The bundler makes `require` lazy.
const fflate = (): typeof Fflate => require("fflate");

export const unzipSync: typeof Fflate.unzipSync = (data, options) => fflate().unzipSync(data, options);
