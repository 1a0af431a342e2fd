#include "target/file_search.h"

#include "base/file.h"
#include "base/text.h"
#include "target/mapping.h"

namespace pyext {

std::vector<std::string> FileSearch::candidates(const std::string& path) const {
  const std::string plain(without_deleted_mark(path));
  std::vector<std::string> paths;
  if (!sysroot.empty() && plain.starts_with('/')) paths.push_back(sysroot + plain);
  paths.push_back(plain);
  // A debugger knows libz.so.1, and the target has mapped libz.so.1.3.1.
  for (const std::string& file : known) {
    const std::string_view name = base_name(file);
    const bool versioned = contains(name, ".so") && base_name(plain).starts_with(name);
    if (versioned || base_name(plain) == name) paths.push_back(file);
  }
  return paths;
}

}  // namespace pyext
