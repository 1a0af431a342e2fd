// Connects VS Code to `pyext dap`, which does all the debugging.
"use strict";

const vscode = require("vscode");
const configuration = require("./configuration");
const { forLabel } = require("./escape");
const { listProcesses } = require("./processes");
const { defaultPython, findPyext } = require("./programs");
const { TensorPanels } = require("./tensor_panels");

/**
 * @param {vscode.WorkspaceFolder | undefined} folder
 * @returns {import("./programs").Place}
 */
function placeOf(folder) {
  return { folder: folder?.uri.fsPath, env: process.env };
}

/**
 * The interpreter that is chosen in Microsoft's Python extension, if that is installed.
 * @param {vscode.WorkspaceFolder | undefined} folder
 * @returns {Promise<string | undefined>}
 */
async function selectedPython(folder) {
  try {
    const extension = vscode.extensions.getExtension("ms-python.python");
    const api = (await extension?.activate())?.environments;
    const chosen = await api?.resolveEnvironment(api.getActiveEnvironmentPath(folder?.uri));
    return chosen?.executable.uri?.fsPath;
  } catch (error) {
    vscode.window.showWarningMessage(forLabel(`The Python extension failed: ${error}`));
    return undefined;
  }
}

/** @param {vscode.Memento} memory */
function pythonFile(memory) {
  const document = vscode.window.activeTextEditor?.document;
  const open = document?.languageId === "python" ? document : undefined;
  if (open?.isUntitled) throw new Error("Save the file before you debug it.");
  const file = configuration.fileToRun(open?.uri.fsPath, memory.get("pythonFile"));
  memory.update("pythonFile", file);
  return file;
}

/**
 * @param {vscode.Memento} memory
 * @returns {vscode.DebugConfigurationProvider}
 */
function resolver(memory) {
  return {
    resolveDebugConfiguration(_folder, given) {
      if (process.platform !== "linux") {
        throw new Error("pyext runs on Linux. Open the folder over SSH, in a container or in WSL.");
      }
      return configuration.withPythonFile(configuration.orDefault(given), () => pythonFile(memory));
    },
    async resolveDebugConfigurationWithSubstitutedVariables(folder, given) {
      if (given.request === "attach") return configuration.completeAttach(given, placeOf(folder));
      const selected = given.python ? undefined : await selectedPython(folder);
      return configuration.completeLaunch(given, selected, placeOf(folder));
    },
  };
}

/**
 * Without the C/C++ extension, the entry that `pyext setup --vscode` writes for it could not run.
 * @type {vscode.DebugConfigurationProvider}
 */
const cppEntryResolver = {
  resolveDebugConfiguration(_folder, given) {
    const isServed = vscode.extensions.all
      .flatMap(({ packageJSON }) => packageJSON.contributes?.debuggers ?? [])
      .some((each) => each.type === "cppdbg");
    return (!isServed && configuration.fromCppEntry(given)) || given;
  },
};

/** @param {vscode.DebugSession} session */
async function createDebugAdapterDescriptor({ configuration: given, workspaceFolder: folder }) {
  const settings = vscode.workspace.getConfiguration("pyext", folder);
  const place = placeOf(folder);
  const env = configuration.adapterEnvironment(given.debugger || settings.get("debugger"), place);
  const python = given.python ?? defaultPython(await selectedPython(folder), place);
  const pyext = await findPyext(settings.get("path"), python, place);
  return new vscode.DebugAdapterExecutable(pyext, ["dap"], { cwd: place.folder, env });
}

async function pickProcess() {
  const items = (await listProcesses()).map(({ pid, command, isPython }) => ({
    label: String(pid),
    description: forLabel(command),
    isPython,
  }));
  const separator = { label: "other programs", kind: vscode.QuickPickItemKind.Separator };
  const others = items.filter((each) => !each.isPython);
  const picked = await vscode.window.showQuickPick(
    [...items.filter((each) => each.isPython), separator, ...others],
    { placeHolder: "The process to attach to", matchOnDescription: true },
  );
  return picked?.label;
}

async function pickCoreFile() {
  const defaultUri = vscode.workspace.workspaceFolders?.[0].uri;
  const picked = await vscode.window.showOpenDialog({ title: "Open a core file", defaultUri });
  return picked?.[0].fsPath;
}

/**
 * @param {vscode.Memento} memory
 * @param {vscode.Uri | undefined} file
 */
async function debugFile(memory, file = vscode.window.activeTextEditor?.document.uri) {
  const program = file?.fsPath;
  memory.update("pythonFile", program);
  const folder = file && vscode.workspace.getWorkspaceFolder(file);
  await vscode.debug.startDebugging(folder, { ...configuration.FILE, program });
}

/** @param {vscode.ExtensionContext} context */
function activate(context) {
  const { commands, debug } = vscode;
  const panels = new TensorPanels();
  context.subscriptions.push(
    debug.registerDebugConfigurationProvider("pyext", resolver(context.workspaceState)),
    debug.registerDebugConfigurationProvider("cppdbg", cppEntryResolver),
    debug.registerDebugConfigurationProvider(
      "pyext",
      { provideDebugConfigurations: () => configuration.OFFERED },
      vscode.DebugConfigurationProviderTriggerKind.Dynamic,
    ),
    debug.registerDebugAdapterDescriptorFactory("pyext", { createDebugAdapterDescriptor }),
    debug.registerDebugAdapterTrackerFactory("pyext", panels),
    commands.registerCommand("pyext.viewTensor", (argument) => panels.view(argument)),
    commands.registerCommand("pyext.debugFile", (file) => debugFile(context.workspaceState, file)),
    commands.registerCommand("pyext.pickProcess", pickProcess),
    commands.registerCommand("pyext.pickCoreFile", pickCoreFile),
  );
}

module.exports = { activate };
