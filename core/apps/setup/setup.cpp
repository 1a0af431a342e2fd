#include "apps/setup/setup.h"

#include <filesystem>
#include <set>

#include "apps/setup/debuggers.h"
#include "apps/setup/init_file.h"
#include "support/error.h"
#include "support/file.h"
#include "support/new_file.h"
#include "support/text.h"

namespace pyext {
namespace {

// A file that is there but cannot be read must not be taken for an empty one.
std::string read_init_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? File::open(path).read_all(SIZE_MAX) : "";
}

bool install(const DebuggerProgram& debugger, const std::string& share, const LinePrinter& print) {
  const std::string file = init_file_in_use(debugger);
  const std::string line = load_line(debugger.kind, share);
  std::string done = "already in " + file;
  try {
    const std::string before = read_init_file(file);
    if (const std::string after = with_load_line(before, line); after != before) {
      replace_file(file, after);
      done = "added to " + file;
    }
  } catch (const Error& error) {
    print(
        fmt::format("{}: {}. Add this line to it yourself: {}", debugger.name, error.what(), line));
    return false;
  }
  const std::string failure = why_plugin_fails(debugger);
  if (failure.empty()) {
    print(fmt::format("{}: {}; the plugin loads.", debugger.name, done));
    return true;
  }
  print(fmt::format("{}: {}, but the plugin does not load. {} printed:", debugger.name, done,
                    debugger.path));
  for (const std::string_view output : split(trim(failure), '\n')) {
    print(fmt::format("    {}", output));
  }
  return false;
}

// Returns whether the file had the line.
bool remove_from(const std::string& file) {
  const std::string before = read_init_file(file);
  const std::string after = without_load_line(before);
  if (after == before) return false;
  std::error_code ignored;
  // An empty file with priority hides the usual one, so only the usual one may go.
  const bool usual = base_name(file).starts_with('.') && base_name(file).ends_with("init");
  const bool gone = after.empty() && usual && !std::filesystem::is_symlink(file, ignored) &&
                    std::filesystem::remove(file, ignored);
  if (!gone) replace_file(file, after);
  return true;
}

}  // namespace

bool install_plugins(const std::string& share, const LinePrinter& print) {
  const std::vector<DebuggerProgram> debuggers = find_debuggers();
  if (debuggers.empty()) {
    throw Error("no gdb, lldb or cuda-gdb is on PATH. Install one, or see `pyext setup --print`.");
  }
  bool succeeded = true;
  for (const DebuggerProgram& debugger : debuggers) succeeded &= install(debugger, share, print);
  return succeeded;
}

bool remove_plugins(const LinePrinter& print) {
  std::set<std::string> files;
  for (const auto& debuggers : {usual_debuggers(), find_debuggers()}) {
    for (const DebuggerProgram& debugger : debuggers) {
      for (const std::string& file : init_files(debugger)) files.insert(file);
    }
  }
  bool succeeded = true;
  bool removed = false;
  for (const std::string& file : files) {
    try {
      if (!remove_from(file)) continue;
      print("Removed from " + file);
      removed = true;
    } catch (const Error& error) {
      print(fmt::format("{}. If it loads pyext, take that line out yourself.", error.what()));
      succeeded = false;
    }
  }
  if (succeeded && !removed) print("No init file loads pyext.");
  return succeeded;
}

void print_load_lines(const std::string& share, const LinePrinter& print) {
  for (const DebuggerProgram& debugger : usual_debuggers()) {
    print(fmt::format("# {}: {}", debugger.name, init_file_in_use(debugger)));
    print(load_line(debugger.kind, share));
  }
}

}  // namespace pyext
