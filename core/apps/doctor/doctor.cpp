#include "apps/doctor/doctor.h"

#include <algorithm>

#include "apps/doctor/system_checks.h"
#include "apps/setup/debuggers.h"
#include "support/file.h"
#include "support/folders.h"
#include "support/subprocess.h"
#include "support/text.h"
#include "support/version.h"

namespace pyext::doctor {
namespace {

constexpr std::string_view kInstallPage = "pyext's manual, Install";

Check check_debugger(const DebuggerProgram& debugger) {
  const bool lldb = debugger.kind == DebuggerKind::kLldb;
  const char* command = lldb ? "-o" : "-ex";
  const std::string output =
      run_program({debugger.path, lldb ? "--no-lldbinit" : "-nx", "--batch", command,
                   load_line(debugger.kind, share_folder()), command, "pyext version"},
                  std::chrono::seconds(60))
          .output;
  if (contains(output, version_line() + "\n"))
    return {fmt::format("{} loads the plugin.", debugger.name)};
  if (debugger.kind == DebuggerKind::kCudaGdb && contains(output, "has no Python")) {
    return {
        "cuda-gdb has no Python, so it cannot load the plugin. NVIDIA's wrapper falls back to such "
        "a build, without a word, when it finds no libpython of a version that it supports.",
        "Install the shared library of a Python that it supports, such as libpython3.12, or "
        "conda-forge's cuda-gdb=13.1.",
        "NVIDIA's CUDA-GDB manual, Supported Platforms"};
  }
  const auto lines = split(trim(output), '\n');
  const auto ours = std::ranges::find_if(
      lines, [](std::string_view line) { return line.starts_with("pyext: "); });
  return {fmt::format("{} cannot load the plugin.", debugger.name),
          ours == lines.end() ? "It printed: " + shortened(trim(output), 400)
                              : std::string(ours->substr(ours->find(' ') + 1)),
          std::string(kInstallPage)};
}

void check_process(Stop& stop, Checks& checks) {
  const cpython::Installation& installation = stop.installation();
  if (installation.python && installation.version)
    checks.push_back({fmt::format("pyext reads this Python {}.", installation.version->text())});
  if (!installation.library)
    checks.push_back({"This process runs no Python.",
                      "Give the pid of one that does, from `pgrep -a python`.",
                      "pyext's manual, Stacks"});
  if (!installation.problem.empty())
    checks.push_back(
        {"pyext cannot read this Python.", installation.problem, "pyext's manual, Support"});
}

}  // namespace

Checks examine(Stop* stop) {
  Checks checks;
  for (const DebuggerProgram& debugger : find_debuggers())
    checks.push_back(check_debugger(debugger));
  if (const auto chosen = chosen_debugger()) {
    const bool exists = file_id(chosen->path) || find_program(chosen->path);
    checks.push_back(
        exists ? check_debugger(*chosen)
               : Check{fmt::format("PYEXT_DEBUGGER names {}, which does not exist.", chosen->path),
                       "Correct it, or unset it.", std::string(kInstallPage)});
  }
  if (checks.empty())
    checks.push_back({"No gdb, lldb or cuda-gdb is on PATH.",
                      "Install one. `pyext dump`, `core` and `run` need none.",
                      std::string(kInstallPage)});
  checks.push_back(check_ptrace());
  const ProcessInfo info = stop ? stop->process().target().info() : ProcessInfo();
  checks.push_back(check_cores(info.host ? info.pid : 0));
  if (stop) check_process(*stop, checks);
  std::vector<std::string> failures;
  for (const Pack& pack : all_packs()) {
    if (pack.check_set_up) pack.run_step(failures, [&] { pack.check_set_up(stop, checks); });
  }
  for (std::string& failure : failures)
    checks.push_back({std::move(failure), "Run it again with PYEXT_LOG=debug to see more.",
                      "pyext's manual, The log"});
  std::ranges::stable_partition(checks, &Check::is_problem);
  return checks;
}

std::string as_text(const Checks& checks, const Style& style) {
  std::string text;
  for (const Check& check : checks) {
    text += check.is_problem()
                ? style.warning("!!  " + check.fact) + "\n    " + Style::plain(check.remedy) +
                      "\n    " + style.faint("Source: " + check.source + ".")
                : Style::plain("ok  " + check.fact);
    text += '\n';
  }
  return text;
}

}  // namespace pyext::doctor
