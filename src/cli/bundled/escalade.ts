/** Takes the place of yargs's search for a package.json, which would begin in the working folder. */
export default function findNothing(): undefined {}
