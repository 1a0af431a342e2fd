#include "support/folders.h"

#include <dlfcn.h>

#include <filesystem>

#include "support/environment.h"

namespace pyext {

std::string share_folder() {
  static const char kAnchor = 0;
  Dl_info library{};
  ::dladdr(&kAnchor, &library);
  std::error_code ignored;
  const auto folder = std::filesystem::weakly_canonical(library.dli_fname, ignored).parent_path();
  return folder.parent_path().parent_path() / "share/pyext";
}

std::string data_folder() {
  const std::string data = environment("XDG_DATA_HOME");
  return (data.empty() ? environment("HOME") + "/.local/share" : data) + "/pyext";
}

}  // namespace pyext
