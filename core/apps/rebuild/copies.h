#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "apps/rebuild/plan.h"

namespace pyext::rebuild {

// Finds the files that Python might load in the place of one that was built.
class CopyFinder {
 public:
  // It looks in the sources' projects, the build, and the packages of `python`.
  CopyFinder(const std::filesystem::path& build, const Sources& sources, const std::string& python);

  // The others of the same name.
  std::vector<std::string> of(const std::string& product) const;

 private:
  std::vector<std::string> libraries_;
};

bool same_bytes(const std::string& first, const std::string& second);
bool can_replace(const std::string& path);

}  // namespace pyext::rebuild
