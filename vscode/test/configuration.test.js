"use strict";

const assert = require("node:assert/strict");
const childProcess = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, test } = require("node:test");
const configuration = require("../src/configuration");
const { listProcesses } = require("../src/processes");
const { defaultPython, findPyext, locate } = require("../src/programs");

const top = fs.mkdtempSync(path.join(os.tmpdir(), "pyext $& "));
after(() => fs.rmSync(top, { recursive: true }));

/** A machine with a home, a project and one folder on PATH. */
function machine() {
  const root = fs.mkdtempSync(`${top}/`);
  const write = (name, text) => {
    fs.mkdirSync(path.dirname(`${root}/${name}`), { recursive: true });
    fs.writeFileSync(`${root}/${name}`, text, { mode: 0o755 });
    return `${root}/${name}`;
  };
  const program = (name, script = "echo '  dap   Serve an editor'") => write(name, `#!/bin/sh\n${script}\n`);
  const place = { folder: `${root}/project`, env: { PATH: `.:${root}/bin`, HOME: `${root}/home` } };
  return { root, write, program, place };
}

test("each source of a Python wins over the later ones", () => {
  const { program, place } = machine();
  assert.equal(defaultPython(undefined, place), undefined);
  for (const name of ["bin/python3", "bin/python", "project/.venv/bin/python"]) {
    const python = program(name);
    assert.equal(defaultPython("/deleted/bin/python", place), python);
  }
  const launch = (keys) => configuration.completeLaunch({ module: "m", ...keys }, selected, place);
  const selected = program("conda/bin/python");
  assert.equal(launch({}).python, selected);
  const named = program("project/env/python");
  assert.equal(launch({ python: "env/python" }).python, named);
  const listed = launch({ python: ["env/python", "-O"], pythonArgs: ["-u"] });
  assert.deepEqual([listed.python, listed.pythonArgs], [named, ["-O", "-u"]]);
  assert.throws(() => launch({ python: "python9" }), /no program python9.*"python"/);
});

test("a path may start at the home or the folder, and keeps its links", () => {
  const { root, program, place } = machine();
  const [atHome, inFolder] = [program("home/gdb"), program("project/gdb")];
  assert.equal(locate("~/gdb", place), atHome);
  assert.equal(locate("${userHome}/gdb", place), atHome);
  assert.equal(locate("${workspaceFolder}/gdb", place), inFolder);
  fs.symlinkSync(atHome, `${root}/link`);
  assert.equal(locate(`${root}/link`, place), `${root}/link`);
  assert.equal(locate(root, place), undefined);
});

test("each source of pyext wins over the later ones", async () => {
  const { root, write, program, place } = machine();
  const find = (setting) => findPyext(setting, `${root}/env/python`, place);
  await assert.rejects(find(), /not beside .*env\/python or on PATH.*pyext setup --vscode.*pyext\.path/);
  assert.equal(program("bin/pyext"), await find());
  const noted = program("opt/pyext");
  write("home/.local/share/pyext/program-path", `${noted}\n`);
  assert.equal(await find(), noted);
  assert.equal(program("env/pyext"), await find());
  assert.equal(program("home/mine"), await find("~/mine"));
  await assert.rejects(find("/no/pyext"), /no program \/no\/pyext.*Correct the setting/);
});

test("a pyext that is too old or does not run is passed over, and named", async () => {
  const { root, program, place } = machine();
  const find = () => findPyext("", `${root}/env/python`, place);
  program("env/pyext", "echo 'libdw.so.1: not found' >&2; exit 127");
  await assert.rejects(find(), /env\/pyext does not run: libdw.so.1: not found/);
  program("env/pyext", "echo '  dump   Show the stacks'");
  await assert.rejects(find(), /env\/pyext is too old/);
  assert.equal(program("bin/pyext"), await find());
});

test("an empty configuration runs the Python file", () => {
  const filled = configuration.orDefault({ noDebug: true });
  const launch = configuration.withPythonFile(filled, () => "/a/b.py");
  assert.deepEqual([launch.type, launch.request, launch.program, launch.noDebug], ["pyext", "launch", "/a/b.py", true]);
  assert.throws(() => configuration.withPythonFile(filled, () => undefined), /Open the Python file/);
});

test("a file that a session has opened does not replace the program", () => {
  const { fileToRun } = configuration;
  assert.equal(fileToRun("/p/lib/new.py", "/p/old.py"), "/p/lib/new.py");
  assert.equal(fileToRun(undefined, "/p/old.py"), "/p/old.py");
  assert.equal(fileToRun("/p/.venv/lib/python3.13/json/decoder.py", "/p/old.py"), "/p/old.py");
  assert.equal(fileToRun("/usr/lib/python3/dist-packages/a.py", undefined), "/usr/lib/python3/dist-packages/a.py");
});

test("only a file that Python runs must be a Python file", () => {
  const args = (module) => configuration.withPythonFile({ module, args: ["-x", "${file}"] }, () => "/t.py").args;
  assert.deepEqual(args("pytest"), ["-x", "/t.py"]);
  assert.deepEqual(args("json.tool"), ["-x", "${file}"]);
});

test("a launch gets a terminal and a working directory", () => {
  const { program, place } = machine();
  program("bin/python");
  const launch = (keys, where = place) => configuration.completeLaunch({ program: "/a/b.py", ...keys }, undefined, where);
  assert.deepEqual([launch({}).console, launch({}).cwd], ["integratedTerminal", place.folder]);
  assert.equal(launch({ console: "internalConsole" }).console, "internalConsole");
  assert.equal(launch({ cwd: "src" }).cwd, `${place.folder}/src`);
  assert.equal(launch({}, { ...place, folder: undefined }).cwd, "/a");
  assert.throws(() => launch({ module: "m" }), /either "program" or "module"/);
});

test("an attach gets a number or a whole path", () => {
  const attach = (keys) => configuration.completeAttach(keys, { folder: "/project", env: {} });
  assert.equal(attach({ processId: "4182" }).processId, 4182);
  assert.equal(attach({ coreFile: "core.1" }).coreFile, "/project/core.1");
  for (const processId of ["12x", -1, 1.5, "0"]) assert.throws(() => attach({ processId }), /number of a process/);
  assert.throws(() => attach({}), /either "processId" or "coreFile"/);
});

test("the debugger goes into the adapter's environment", () => {
  const { program, place } = machine();
  assert.deepEqual(configuration.adapterEnvironment("", place), {});
  assert.throws(() => configuration.adapterEnvironment("lldb", place), /no debugger lldb/);
  const lldb = program("bin/lldb");
  assert.deepEqual(configuration.adapterEnvironment("lldb", place), { PYEXT_DEBUGGER: lldb });
});

test("only pyext's entry for the C/C++ extension is taken over", () => {
  const entry = { name: "pyext: Python and C++", program: "/py", args: ["${file}", "-v"], miDebuggerPath: "/gdb" };
  const taken = configuration.fromCppEntry({ ...entry, environment: [{ name: "A", value: "1" }] });
  assert.deepEqual(
    [taken.type, taken.python, taken.program, taken.args, taken.debugger, taken.env],
    ["pyext", "/py", "${file}", ["-v"], "/gdb", { A: "1" }],
  );
  assert.equal(configuration.fromCppEntry({ ...entry, args: ["-m", "pytest"] }).module, "pytest");
  assert.equal(configuration.fromCppEntry({ ...entry, args: ["-c", "pass"] }), undefined);
  assert.equal(configuration.fromCppEntry({ ...entry, name: "mine" }), undefined);
});

test("Python's processes are listed first, whatever they call themselves", async (t) => {
  const { root } = machine();
  fs.copyFileSync("/bin/sh", `${root}/python3.12`);
  const python = childProcess.spawn(`${root}/python3.12`, ["-c", "read\tline"], { argv0: "worker" });
  const other = childProcess.spawn("/bin/sh", ["-c", "read line"], { argv0: "/long/path/python" });
  t.after(() => [python, other].forEach((each) => each.stdin.end()));
  await Promise.all([once(python, "spawn"), once(other, "spawn")]);
  const ours = (await listProcesses()).filter(({ pid }) => [python.pid, other.pid, process.pid].includes(pid));
  assert.deepEqual(ours, [
    { pid: python.pid, command: "worker -c read line", isPython: true },
    { pid: other.pid, command: "python -c read line", isPython: false },
  ]);
});
