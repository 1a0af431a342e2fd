// The build backend setuptools, and setup.py.

#include "packs/pack.h"

#include <algorithm>

#include "inspect/builds/backend.h"
#include "packs/setuptools/recording.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::setuptools {
namespace {

bool leaves_it_to_cmake(const builds::Project& project) {
  return project.has("CMakeLists.txt") &&
         contains(builds::normalised_name(read_file(project.folder + "/setup.py").value_or("")),
                  "cmake");
}

// pip builds in an environment that it then deletes, so setup.py may not run in the program's.
std::vector<builds::Requirement> missing_requirements(const builds::Situation& situation) {
  std::vector<builds::Requirement> missing = situation.project.requirements;
  if (missing.empty()) missing.push_back({"setuptools", "setuptools"});
  std::erase_if(missing, [&](const builds::Requirement& each) {
    return each.name == "wheel" || situation.environment.satisfies(each);
  });
  // pip evaluates the markers. By themselves, they are no sign that anything is missing.
  if (std::ranges::all_of(missing, &builds::Requirement::is_conditional)) missing.clear();
  return missing;
}

// CFLAGS would not do: setup.py's own flags come after it, and setuptools builds nothing again
// unless a source has changed.
std::string debug_command(const builds::Situation& situation) {
  if (!situation.build.empty() || (situation.language && !situation.translation()) ||
      leaves_it_to_cmake(situation.project))
    return "";
  std::string command;
  const bool came_from_elsewhere =
      situation.is_installed_copy && situation.installed->project != situation.project.folder;
  if (situation.library.empty() || came_from_elsewhere)
    command += builds::install_command(situation, {}) + " && ";
  if (const auto missing = missing_requirements(situation); !missing.empty())
    command += builds::add_packages_command(situation, missing) + " && ";
  return command + builds::debuginfo_command(situation.source, situation.project.folder,
                                             situation.environment.python);
}

constexpr builds::Backend kBackend{builds_project, debug_command};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.build_backend = &kBackend;
  return pack;
}

}  // namespace pyext::setuptools
