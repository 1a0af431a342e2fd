#include "apps/rebuild/copies.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "inspect/symbols/binary.h"
#include "support/log.h"
#include "support/nearby.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

std::vector<std::string> package_folders(const std::string& given) {
  const std::string python = given.empty() ? find_program("python3").value_or("") : given;
  if (python.empty()) return {};
  const ProgramResult result =
      run_program({python, "-c", "import sys; print('', *sys.path[1:], '', sep='\\0')"},
                  std::chrono::seconds(60));
  if (!result.succeeded && !given.empty()) throw Error("{} did not run as a Python does.", given);
  std::vector<std::string> folders;
  for (const std::string_view folder : split(result.output, '\0')) {
    const bool standard =
        base_name(folder).starts_with("python3") || folder.ends_with("lib-dynload");
    if (folder.starts_with('/') && !standard) folders.emplace_back(folder);
  }
  return folders;
}

}  // namespace

CopyFinder::CopyFinder(const std::filesystem::path& build, const Sources& sources,
                       const std::string& python) {
  if (sources.empty()) return;
  std::set<std::string> folders{build};
  for (const auto& [source, mode] : sources)
    folders.insert(project_folder(std::string(directory_name(source))));
  for (std::string& folder : package_folders(python)) folders.insert(std::move(folder));
  std::set<std::string> found;
  for (const std::string& folder : folders) {
    for (std::string& path : find_files({folder}, is_library_name)) {
      // Another build's products are its own, as when debug and release builds lie side by side.
      const std::string home = enclosing_build(std::string(directory_name(path)));
      if (home.empty() || home == build) found.insert(std::move(path));
    }
  }
  libraries_.assign(found.begin(), found.end());
}

std::vector<std::string> CopyFinder::of(const std::string& product) const {
  std::vector<std::string> copies;
  std::ranges::copy_if(libraries_, std::back_inserter(copies), [&](const std::string& path) {
    if (path == product || base_name(path) != base_name(product)) return false;
    BinaryCache cache;
    const auto ours = cache.try_open(product);
    const auto theirs = cache.try_open(path);
    return ours && theirs && ours->resembles(*theirs);
  });
  return copies;
}

bool same_bytes(const std::string& first, const std::string& second) {
  try {
    return std::ranges::equal(ElfFile(File::open(first)).bytes(),
                              ElfFile(File::open(second)).bytes());
  } catch (const Error& error) {
    log::failure("compare two files", error);
    return false;
  }
}

bool can_replace(const std::string& path) {
  return ::access(std::string(directory_name(path)).c_str(), W_OK) == 0;
}

}  // namespace pyext::rebuild
