#include "apps/setup/debuggers.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/subprocess.h"
#include "support/text.h"
#include "support/version.h"

namespace pyext {
namespace {

std::set<std::string> versioned_lldb_names() {
  constexpr std::string_view kPrefix = "lldb-";
  std::set<std::string> names;
  for (const std::string& directory : search_path()) {
    std::error_code failure;
    for (std::filesystem::directory_iterator entry(directory, failure), end;
         !failure && entry != end; entry.increment(failure)) {
      const std::string name = entry->path().filename();
      if (name.starts_with(kPrefix) && parse_unsigned(name.substr(kPrefix.size()))) {
        names.insert(name);
      }
    }
  }
  return names;
}

std::string quoted_for_lldb(std::string_view path) {
  if (path.find_first_of(" \t\"'`\\") == std::string_view::npos) return std::string(path);
  std::string quoted = "\"";
  for (const char c : path) {
    if (c == '"' || c == '\\' || c == '`') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace

std::vector<DebuggerProgram> usual_debuggers() {
  return {{DebuggerKind::kGdb, "gdb", ""},
          {DebuggerKind::kCudaGdb, "cuda-gdb", ""},
          {DebuggerKind::kLldb, "lldb", ""}};
}

std::vector<DebuggerProgram> find_debuggers() {
  std::vector<DebuggerProgram> debuggers = usual_debuggers();
  for (const std::string& name : versioned_lldb_names()) {
    debuggers.push_back({DebuggerKind::kLldb, name, ""});
  }
  for (DebuggerProgram& debugger : debuggers) {
    debugger.path = find_program(debugger.name).value_or("");
  }
  std::erase_if(debuggers, [](const DebuggerProgram& debugger) { return debugger.path.empty(); });
  return debuggers;
}

std::optional<DebuggerProgram> chosen_debugger() {
  const std::string path = environment("PYEXT_DEBUGGER");
  if (path.empty()) return std::nullopt;
  const std::string_view name = base_name(path);
  const DebuggerKind gdb = contains(name, "cuda-gdb") ? DebuggerKind::kCudaGdb : DebuggerKind::kGdb;
  return DebuggerProgram{contains(name, "lldb") ? DebuggerKind::kLldb : gdb, path, path};
}

std::vector<std::string> init_files(const DebuggerProgram& debugger) {
  const std::string home = environment("HOME");
  if (home.empty()) throw Error("HOME is not set, so the init files cannot be found. Set it.");
  if (debugger.kind == DebuggerKind::kLldb) {
    return {fmt::format("{}/.lldbinit-{}", home, debugger.name), home + "/.lldbinit"};
  }
  std::string config = environment("XDG_CONFIG_HOME");
  if (config.empty()) config = home + "/.config";
  const std::string_view name = debugger.kind == DebuggerKind::kGdb ? "gdbinit" : "cuda-gdbinit";
  return {fmt::format("{}/gdb/{}", config, name), fmt::format("{}/.{}", home, name)};
}

std::string init_file_in_use(const DebuggerProgram& debugger) {
  const std::vector<std::string> files = init_files(debugger);
  const auto found = std::ranges::find_if(files, [](const std::string& file) {
    std::error_code ignored;
    return std::filesystem::exists(file, ignored);
  });
  return found == files.end() ? files.back() : *found;
}

std::string load_line(DebuggerKind kind, std::string_view share) {
  if (contains(share, "\n")) {
    throw Error("no init file can name {}, as it has a line break. Move pyext.", share);
  }
  if (kind != DebuggerKind::kLldb) return fmt::format("source {}/pyext.gdb", share);
  return "command script import " + quoted_for_lldb(fmt::format("{}/pyext_lldb", share));
}

std::string why_plugin_fails(const DebuggerProgram& debugger) {
  const bool lldb = debugger.kind == DebuggerKind::kLldb;
  const ProgramResult result = run_program(
      {debugger.path, "--batch", lldb ? "-o" : "-ex", "pyext version"}, std::chrono::seconds(60));
  if (contains(result.output, version_line() + "\n")) return "";
  return result.output.empty() ? "(it printed nothing)" : result.output;
}

}  // namespace pyext
