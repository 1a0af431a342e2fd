#include "support/nearby.h"

#include <deque>
#include <filesystem>
#include <set>

#include "support/environment.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostEntries = 50'000;

bool has(const fs::path& folder, std::string_view name) {
  std::error_code ignored;
  return fs::exists(folder / name, ignored);
}

bool is_worth_entering(const fs::path& folder) {
  const std::string name = folder.filename();
  return !name.starts_with('.') && name != "CMakeFiles" && name != "node_modules" &&
         name != "third_party" && name != "__pycache__" && !has(folder, "pyvenv.cfg") &&
         !has(folder, "conda-meta");
}

}  // namespace

std::vector<std::string> find_files(const std::vector<std::string>& folders,
                                    const std::function<bool(std::string_view)>& wanted) {
  std::deque<fs::path> waiting;
  std::error_code ignored;
  for (const std::string& folder : folders) {
    fs::path real = fs::canonical(folder, ignored);
    if (real.has_relative_path()) waiting.push_back(std::move(real));  // which / has not
  }
  std::set<fs::path> seen;
  std::vector<std::string> found;
  for (size_t entries = 0; !waiting.empty() && entries < kMostEntries; waiting.pop_front()) {
    if (!seen.insert(waiting.front()).second) continue;
    std::set<fs::directory_entry> sorted;
    std::error_code failure;
    for (fs::directory_iterator entry(waiting.front(), failure), end;
         !failure && entry != end && ++entries < kMostEntries; entry.increment(failure)) {
      check_interrupt();
      sorted.insert(*entry);
    }
    for (const fs::directory_entry& entry : sorted) {
      if (entry.is_symlink(ignored)) continue;
      if (entry.is_directory(ignored) && is_worth_entering(entry)) waiting.push_back(entry);
      if (entry.is_regular_file(ignored) && wanted(entry.path().filename().native()))
        found.push_back(entry.path());
    }
  }
  return found;
}

std::string project_folder(const std::string& folder) {
  std::error_code ignored;
  const fs::path start = fs::weakly_canonical(fs::absolute(folder, ignored), ignored);
  fs::path top = start;
  for (fs::path at = start; at.has_relative_path() && at != environment("HOME");
       at = at.parent_path()) {
    if (has(at, ".git")) return at;
    if (has(at, "CMakeLists.txt") || has(at, "setup.py") || has(at, "pyproject.toml")) top = at;
  }
  return top;
}

std::string enclosing_build(const std::string& folder) {
  for (fs::path at = folder; at.has_relative_path(); at = at.parent_path()) {
    if (has(at, "build.ninja") || has(at, "CMakeCache.txt")) return at;
  }
  return "";
}

bool is_library_name(std::string_view name) {
  return name.ends_with(".so") || contains(name, ".so.");
}

}  // namespace pyext
