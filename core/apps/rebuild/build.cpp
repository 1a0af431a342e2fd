#include "apps/rebuild/build.h"

#include <unistd.h>

#include "packs/setuptools/recording.h"
#include "support/error.h"
#include "support/file.h"
#include "support/new_file.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::rebuild {

namespace fs = std::filesystem;

Build::Build(const std::string& given) {
  std::error_code ignored;
  folder_ = fs::weakly_canonical(fs::absolute(given, ignored), ignored);
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  project_ = setuptools::project_at(folder_);
  if (project_) {
    folder_ = *project_ / "build";
  } else if (!fs::exists(folder_, ignored)) {
    throw Error("there is no build folder {}. Give it with -p.", given);
  }
}

Build::~Build() {
  if (project_) ::rmdir(folder_.c_str());
}

void Build::make_folder() const {
  std::error_code failure;
  fs::create_directories(folder_, failure);
  if (failure) throw Error("cannot make {}: {}", folder_.string(), failure.message());
}

std::vector<BuildStep> Build::steps(const fs::path& store, const std::string& python) const {
  if (!project_) return read_steps(folder_);
  std::string chosen = python.empty() ? read_file(store / "python").value_or("python3") : python;
  if (!contains(chosen, "/")) chosen = find_program(chosen).value_or(chosen);
  if (!file_id(chosen))
    throw Error("there is no {}. Give the project's Python with --python.", chosen);
  chosen = fs::absolute(chosen);
  std::vector<BuildStep> steps;
  for (auto& each : setuptools::record_commands(*project_, chosen, store / "setup")) {
    steps.push_back({.folder = std::move(each.folder),
                     .command = std::move(each.command),
                     .source = std::move(each.source),
                     .output = std::move(each.output),
                     .is_recorded = true,
                     .existing = std::move(each.existing)});
  }
  replace_file(store / "python", chosen);
  return steps;
}

}  // namespace pyext::rebuild
