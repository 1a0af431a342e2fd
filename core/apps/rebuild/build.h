#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "apps/rebuild/build_steps.h"

namespace pyext::rebuild {

// The build that -p names: a folder of Ninja or CMake, or a project with a setup.py.
class Build {
 public:
  // Throws an Error if there is no such folder.
  explicit Build(const std::string& given);
  // Removes a build folder that was made only for pyext's files, once those are gone.
  ~Build();
  Build(const Build&) = delete;
  Build& operator=(const Build&) = delete;

  // Where pyext keeps its own files. For a setup.py it is build/, which may not exist.
  const std::filesystem::path& folder() const { return folder_; }
  bool is_setup_py() const { return project_.has_value(); }
  void make_folder() const;

  // For a setup.py this runs it with `python`, which writes below `store`. If `python` is empty, it
  // takes that of the last call, or else the python3 on PATH.
  std::vector<BuildStep> steps(const std::filesystem::path& store, const std::string& python) const;

 private:
  std::filesystem::path folder_;
  std::optional<std::filesystem::path> project_;
};

}  // namespace pyext::rebuild
