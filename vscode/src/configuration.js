// Completes a debug configuration, so that the adapter gets plain values.
"use strict";

const path = require("node:path");
const { defaultPython, locate } = require("./programs");

/** @typedef {import("vscode").DebugConfiguration} Configuration */
/** @typedef {import("./programs").Place} Place */

const OPEN_FILE = "${file}";
const FILE = { name: "pyext: Python file", type: "pyext", request: "launch", program: OPEN_FILE };

/** What the Run and Debug view offers without a launch.json. @type {Configuration[]} */
const OFFERED = [
  FILE,
  { name: "pyext: pytest", type: "pyext", request: "launch", module: "pytest", args: [OPEN_FILE] },
  { name: "pyext: Attach", type: "pyext", request: "attach", processId: "${command:pickProcess}" },
  {
    name: "pyext: Core file",
    type: "pyext",
    request: "attach",
    coreFile: "${command:pickCoreFile}",
  },
];

/**
 * The adapter itself expands a leading ~.
 * @param {string} name
 * @param {string | undefined} base
 */
function absolute(name, base) {
  return name.startsWith("~/") ? name : path.resolve(base ?? "/", name);
}

/**
 * F5 without a launch.json gives an empty configuration.
 * @param {Configuration} given
 * @returns {Configuration}
 */
function orDefault(given) {
  return given.request ? given : { ...given, ...FILE };
}

/**
 * The file to run. A session often ends with C++ or a library's file in front, and the next F5
 * must not hand that to Python.
 * @param {string | undefined} open The open file, if it is Python.
 * @param {string | undefined} last The one that was last started.
 */
function fileToRun(open, last) {
  const isLibrary = /\/lib(64)?\/python3[.\dt]*\//.test(open ?? "");
  return isLibrary ? (last ?? open) : (open ?? last);
}

/**
 * Replaces ${file} before VS Code does.
 * @param {Configuration} given
 * @param {() => string | undefined} pythonFile
 * @returns {Configuration}
 */
function withPythonFile(given, pythonFile) {
  const args = Array.isArray(given.args) ? given.args : [];
  const isTestFile = given.module === "pytest" && args.includes(OPEN_FILE);
  if (given.program !== OPEN_FILE && !isTestFile) return given;
  const file = pythonFile();
  if (!file) throw new Error("Open the Python file that you want to debug, and start again.");
  if (!isTestFile) return { ...given, program: file };
  return { ...given, args: args.map((each) => (each === OPEN_FILE ? file : each)) };
}

/**
 * @param {Configuration} given With its variables substituted.
 * @param {string | undefined} selected The interpreter that is chosen in the Python extension.
 * @param {Place} place
 * @returns {Configuration}
 */
function completeLaunch(given, selected, place) {
  if (!given.program === !given.module) {
    throw new Error(`The configuration "${given.name}" needs either "program" or "module".`);
  }
  // As in debugpy, a list is the interpreter and its options.
  const [named, ...options] = [given.python].flat();
  const python = named ? locate(String(named), place) : defaultPython(selected, place);
  if (!python) {
    const problem = named ? `There is no program ${named}.` : "No Python is on PATH.";
    throw new Error(`${problem} Give an interpreter's path as "python" in launch.json.`);
  }
  const base = place.folder ?? (given.program ? path.dirname(given.program) : place.env.HOME);
  const cwd = absolute(given.cwd ?? ".", base);
  const pythonArgs = options.length > 0 ? options.concat(given.pythonArgs ?? []) : given.pythonArgs;
  const { console = "integratedTerminal" } = given;
  // VS Code would otherwise open the Debug Console over the program's terminal.
  const view = console === "integratedTerminal" ? { internalConsoleOptions: "neverOpen" } : {};
  return { ...view, ...given, console, python, pythonArgs, cwd };
}

/**
 * @param {Configuration} given With its variables substituted.
 * @param {Place} place
 * @returns {Configuration}
 */
function completeAttach(given, place) {
  if (!given.processId === !given.coreFile) {
    throw new Error(`The configuration "${given.name}" needs either "processId" or "coreFile".`);
  }
  if (given.coreFile) {
    return { ...given, coreFile: absolute(given.coreFile, place.folder) };
  }
  // A ${command:…} or an ${input:…} always gives text.
  if (!/^\s*[1-9]\d*\s*$/.test(String(given.processId))) {
    throw new Error(`"processId" must be the number of a process, and is ${given.processId}.`);
  }
  return { ...given, processId: Number(given.processId) };
}

/**
 * The variables to add to the adapter's environment.
 * @param {string | undefined} named The debugger that the configuration or the setting names.
 * @param {Place} place
 * @returns {Record<string, string>}
 */
function adapterEnvironment(named, place) {
  if (!named) return {};
  const found = locate(named, place);
  if (found) return { PYEXT_DEBUGGER: found };
  throw new Error(
    `There is no debugger ${named}. Install it, or correct "debugger" in launch.json or the ` +
      "setting pyext.debugger.",
  );
}

/**
 * The same launch for pyext's adapter, if `given` is the entry that `pyext setup --vscode` writes
 * for the C/C++ extension.
 * @param {Configuration} given
 * @returns {Configuration | undefined}
 */
function fromCppEntry(given) {
  if (given.name !== "pyext: Python and C++" || !Array.isArray(given.args)) return undefined;
  const [first, ...rest] = given.args;
  if (first !== "-m" && String(first ?? "-").startsWith("-")) return undefined;
  /** @type {{name: string, value: string}[]} */
  const variables = given.environment ?? [];
  const { name, cwd, preLaunchTask, postDebugTask } = given;
  return {
    ...{ name, type: "pyext", request: "launch", cwd, preLaunchTask, postDebugTask },
    ...(first === "-m" ? { module: rest[0], args: rest.slice(1) } : { program: first, args: rest }),
    python: given.program,
    debugger: given.miDebuggerPath,
    env: Object.fromEntries(variables.map((each) => [each.name, each.value])),
  };
}

module.exports = {
  FILE,
  OFFERED,
  adapterEnvironment,
  completeAttach,
  completeLaunch,
  fileToRun,
  fromCppEntry,
  orDefault,
  withPythonFile,
};
