// Preloaded to stand for Alpine, which packages recognise by this file.
const fs = require("node:fs");

const { existsSync } = fs;
fs.existsSync = (path) => path === "/etc/alpine-release" || existsSync(path);
