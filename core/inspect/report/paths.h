#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "inspect/stack/library_path.h"
#include "inspect/stack/stack.h"

namespace pyext {

// Shortens the paths of one report. The user's Python files lose the folder that they all share.
class ShortPaths {
 public:
  explicit ShortPaths(const ProcessStacks& process);

  std::string_view of(const Site& site) const;

 private:
  std::optional<std::string> shared_folder_;  // with its last slash
};

}  // namespace pyext
