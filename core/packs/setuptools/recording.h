#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "inspect/builds/project.h"

// setuptools keeps no list of its commands. pyext gets one by running setup.py under
// record_setup.py, which notes each command of the compiler and the linker, and runs none.
namespace pyext::setuptools {

struct RecordedCommand {
  std::filesystem::path folder;  // in which it runs
  std::string command;
  std::filesystem::path source;  // empty unless it compiles one
  std::filesystem::path output;  // in the scratch folder
  // What the user's own build has made with this command: an object, or the copies of a library
  // that Python can import.
  std::vector<std::filesystem::path> existing;
};

bool builds_project(const builds::Project& project);

// The project, if `folder` is a project of setuptools, or one of the folders in which that builds.
std::optional<std::filesystem::path> project_at(const std::filesystem::path& folder);

// Empties `scratch`, and writes only there, unless setup.py itself generates sources. Throws an
// Error if setup.py fails.
std::vector<RecordedCommand> record_commands(const std::filesystem::path& project,
                                             const std::string& python,
                                             const std::filesystem::path& scratch);

}  // namespace pyext::setuptools
