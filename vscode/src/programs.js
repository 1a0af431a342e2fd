// Finds the Python to debug and the `pyext` program.
"use strict";

const childProcess = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const util = require("node:util");

/**
 * Where to look.
 * @typedef {object} Place
 * @property {string | undefined} folder The workspace folder, if one is open.
 * @property {Record<string, string | undefined>} env
 */

/** @param {string} file */
function isProgram(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

/**
 * @param {string} name
 * @param {Place} place
 */
function onPath(name, { env }) {
  const folders = (env.PATH ?? "").split(":").filter((folder) => path.isAbsolute(folder));
  return folders.map((folder) => path.join(folder, name)).find(isProgram);
}

/**
 * The program that the user has named. VS Code expands no variables in settings, so this expands
 * the usual ones. Symbolic links stay, since a virtual environment is known by its link.
 * @param {string} name A path, which may be relative to the folder, or a name on PATH.
 * @param {Place} place
 */
function locate(name, place) {
  const expanded = name
    .replace(/^(~|\$\{userHome\})(?=\/)/, () => place.env.HOME ?? "")
    .replace(/^\$\{workspaceFolder\}/, () => place.folder ?? "");
  if (!expanded.includes("/")) return onPath(expanded, place);
  const file = path.resolve(place.folder ?? "/", expanded);
  return isProgram(file) ? file : undefined;
}

/**
 * @param {string | undefined} selected The interpreter that is chosen in the Python extension.
 * @param {Place} place
 */
function defaultPython(selected, place) {
  const names = [selected, place.folder && ".venv/bin/python", "python", "python3"];
  return names.map((name) => name && locate(name, place)).find(Boolean) || undefined;
}

/**
 * The paths that `pyext setup --vscode` has noted. A sandboxed editor can have an XDG_DATA_HOME
 * that the user's shell has not.
 * @param {Place} place
 */
function notedBySetup({ env }) {
  return [env.XDG_DATA_HOME, env.HOME && `${env.HOME}/.local/share`].map((data) => {
    try {
      return data && fs.readFileSync(`${data}/pyext/program-path`, "utf8").replace(/\n$/, "");
    } catch {
      return undefined;
    }
  });
}

/**
 * Why a pyext cannot serve, or nothing if it can. An environment may hold an older release.
 * @param {string} pyext
 */
async function whyUnfit(pyext) {
  try {
    const run = util.promisify(childProcess.execFile);
    const { stdout } = await run(pyext, ["--help"], { timeout: 60_000 });
    return /^\s+dap\s/m.test(stdout) ? undefined : `${pyext} is too old to have "pyext dap".`;
  } catch (error) {
    const { stderr, message } = /** @type {Error & {stderr?: string}} */ (error);
    return `${pyext} does not run: ${(stderr || message).trim().split("\n")[0]}.`;
  }
}

/**
 * Throws an error that says what to do if there is none.
 * @param {string | undefined} setting The value of pyext.path.
 * @param {string | undefined} python
 * @param {Place} place
 * @returns {Promise<string>}
 */
async function findPyext(setting, python, place) {
  if (setting) {
    const named = locate(setting, place);
    const problem = named ? await whyUnfit(named) : `There is no program ${setting}.`;
    if (named && !problem) return named;
    throw new Error(`${problem} Correct the setting pyext.path, or clear it.`);
  }
  const beside = python && path.join(path.dirname(python), "pyext");
  let firstProblem;
  for (const file of [beside, ...notedBySetup(place), onPath("pyext", place)]) {
    if (!file || !isProgram(file)) continue;
    const problem = await whyUnfit(file);
    if (!problem) return file;
    firstProblem ??= problem;
  }
  const missing = `The pyext program is not ${python ? `beside ${python} or ` : ""}on PATH.`;
  throw new Error(
    `${firstProblem ?? missing} Install pyext on this machine and run "pyext setup --vscode", ` +
      "or put its path in the setting pyext.path.",
  );
}

module.exports = { defaultPython, findPyext, locate };
