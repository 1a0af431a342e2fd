#include "support/temporary_folder.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "support/error.h"

namespace pyext {

std::string temporary_files_folder() {
  std::error_code problem;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(problem);
  return problem ? "/tmp" : std::filesystem::absolute(folder).native();
}

TemporaryFolder::TemporaryFolder() : path_(temporary_files_folder() + "/pyext-XXXXXX") {
  if (!::mkdtemp(path_.data())) throw Error("cannot make {}: {}", path_, errno_text(errno));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace pyext
