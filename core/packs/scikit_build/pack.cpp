// The build backend scikit-build-core, which runs CMake.

#include "packs/pack.h"

#include "inspect/builds/backend.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::scikit_build {
namespace {

bool builds_project(const builds::Project& project) {
  return project.backend.starts_with("scikit_build_core.build");
}

// It builds for release in a temporary folder, and strips what it installs.
std::string debug_command(const builds::Situation& situation) {
  const bool rebuilds_on_import = !situation.build.empty() && situation.is_editable() &&
                                  situation.installed && contains(situation.library, "/install/");
  if (!situation.library.empty() && !situation.is_installed_copy && !rebuilds_on_import) return "";
  std::vector<std::string> settings{"cmake.build-type=Debug"};
  if (contains(situation.project.settings, "strip")) settings.emplace_back("install.strip=false");
  const std::vector<std::string_view> tools{"cmake"};
  if (rebuilds_on_import)
    settings.insert(settings.end(), {"editable.rebuild=true", "build-dir=" + situation.build});
  if (!situation.translation()) return builds::install_command(situation, settings, tools);
  // Each CMakeLists.txt runs the other compiler in its own way, so no setting reaches that. A
  // build folder that stays has the generated file, to which pyext can add the lines.
  const std::string build =
      rebuilds_on_import ? situation.build : situation.project.folder + "/build/debug";
  if (!rebuilds_on_import) settings.emplace_back("build-dir=build/debug");
  settings.emplace_back("cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON");
  return builds::install_command(situation, settings, tools) + " && " +
         builds::debuginfo_command(situation.source, build, situation.environment.python);
}

constexpr builds::Backend kBackend{builds_project, debug_command};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.build_backend = &kBackend;
  return pack;
}

}  // namespace pyext::scikit_build
