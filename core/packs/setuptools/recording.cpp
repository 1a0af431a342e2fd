#include "packs/setuptools/recording.h"

#include <algorithm>

#include "inspect/builds/environment.h"
#include "inspect/report/json.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folders.h"
#include "support/log.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::setuptools {
namespace {

namespace fs = std::filesystem;
using json::Json;

// A library of the same name that came from a wheel is not this project's to replace.
std::vector<fs::path> installed_libraries(const fs::path& project, const Json& search_path) {
  std::vector<fs::path> libraries;
  for (const Json& folder : search_path) {
    for (const builds::Distribution& each : builds::distributions_in(folder)) {
      if (each.project == project)
        std::ranges::copy(each.libraries(), std::back_inserter(libraries));
    }
  }
  return libraries;
}

// The copy in build/lib goes into the next wheel, so it is replaced only if there is no other.
std::vector<fs::path> existing_outputs(const Json& step, const std::vector<fs::path>& installed) {
  std::vector<fs::path> found;
  const auto add = [&](const std::string& path) {
    if (file_id(path) && std::ranges::count(found, fs::canonical(path)) == 0)
      found.push_back(fs::canonical(path));
  };
  add(step.value("in_place", ""));
  for (const fs::path& library : step.contains("module") ? installed : std::vector<fs::path>()) {
    if (library.native().ends_with("/" + step.value("module", ""))) add(library);
  }
  if (found.empty()) add(step.value("built", ""));
  return found;
}

std::string last_line(std::string_view output) {
  return shortened(split(trim(output), '\n').back(), 500);
}

}  // namespace

bool builds_project(const builds::Project& project) {
  // A backend of the project's own is usually a wrapper around setuptools.
  return project.backend.starts_with("setuptools.") || project.has("setup.py");
}

std::optional<fs::path> project_at(const fs::path& folder) {
  // Some setup.py files have Ninja compile in build/temp.PLATFORM, and then link by themselves.
  const bool is_temporary = folder.filename().native().starts_with("temp.");
  if (file_id(folder / "CMakeCache.txt") || (file_id(folder / "build.ninja") && !is_temporary))
    return std::nullopt;
  const fs::path build = is_temporary ? folder.parent_path() : folder;
  for (const fs::path& candidate :
       {folder, build.filename() == "build" ? build.parent_path() : folder}) {
    const auto project = builds::Project::read(candidate);
    if (project && builds_project(*project)) return candidate;
  }
  return std::nullopt;
}

std::vector<RecordedCommand> record_commands(const fs::path& project, const std::string& python,
                                             const fs::path& scratch) {
  std::error_code failure;
  fs::remove_all(scratch, failure);
  fs::create_directories(scratch, failure);
  if (failure) throw Error("cannot make {}: {}", scratch.string(), failure.message());
  const ProgramResult result = run_program(
      {python, "-B", share_folder() + "/record_setup.py", project, scratch}, std::chrono::hours(1));
  log::debug("setup.py printed: {}", result.output);
  const auto text = read_file(scratch / "commands.json");
  if (!result.succeeded || !text) {
    throw Error(
        "pyext could not learn the commands of {} with {}: {}\nGive the Python that builds it "
        "with --python, and install the project's build requirements there.",
        (project / "setup.py").string(), python, last_line(result.output));
  }
  std::vector<RecordedCommand> commands;
  try {
    const Json recording = Json::parse(*text);
    if (recording.contains("refused")) {
      throw Error("setup.py leaves the build to {}. Give that build's folder with -p.",
                  recording.value("refused", ""));
    }
    const std::vector<fs::path> installed = installed_libraries(project, recording.at("path"));
    for (const Json& step : recording.at("steps")) {
      commands.push_back({step.value("folder", ""), step.at("command"), step.value("source", ""),
                          step.value("output", ""), existing_outputs(step, installed)});
    }
  } catch (const Json::exception& error) {
    throw Error("the list of setup.py's commands is damaged: {}", error.what());
  }
  return commands;
}

}  // namespace pyext::setuptools
