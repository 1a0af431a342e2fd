#include "frontends/compat/real_py_spy.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "support/environment.h"
#include "support/file.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::compat {
namespace {

// A wrapper on PATH, such as a version manager's, can lead back to pyext, and nothing in its file
// says so. This variable therefore lists the programs that were tried on the way to this process.
constexpr const char* kTriedVariable = "PYEXT_PY_SPY_TRIED";
// One try proves no loop: a program that `py-spy record` has started inherits the variable, and may
// run py-spy itself.
constexpr int kMostTries = 2;

// By its content, which finds links, copies and the scripts of other installations alike.
bool is_stand_in(const std::string& path) {
  constexpr size_t kStartOfScript = 256;
  return contains(read_file(path, kStartOfScript).value_or(""), "# pyext's stand-in for py-spy.");
}

bool is_executable_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

}  // namespace

void hand_over_to_py_spy(std::vector<std::string> arguments) {
  const std::string tried = environment(kTriedVariable);
  for (const std::string& folder : search_path()) {
    const std::string path = folder + "/py-spy";
    if (!is_executable_file(path) || is_stand_in(path)) continue;
    if (std::ranges::count(split(tried, ':'), path) >= kMostTries) continue;
    ::setenv(kTriedVariable, fmt::format("{}:{}", tried, path).c_str(), 1);
    arguments.insert(arguments.begin(), path);
    replace_process(std::move(arguments));
  }
}

}  // namespace pyext::compat
