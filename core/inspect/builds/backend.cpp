#include "inspect/builds/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "support/file.h"
#include "support/shell.h"
#include "support/subprocess.h"

namespace pyext::builds {
namespace {

// It follows no link in the last part, as a virtual environment's python is one.
std::string relative_if_below(const std::string& path) {
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored);
  if (path == here) return ".";
  return is_below(path, here) ? path.substr(here.size() + 1) : path;
}

bool is_on_path(const std::string& name, const std::string& python) {
  const auto found = find_program(name);
  return found && directory_name(*found) == directory_name(python) &&
         file_id(*found) == file_id(python);
}

// pip takes a bare name for a package of the index, and the shell looks for one on PATH.
std::string with_slash(const std::string& path) {
  const std::string relative = relative_if_below(path);
  const bool is_bare = relative != "." && relative.find('/') == std::string::npos;
  return shell::quoted(is_bare ? "./" + relative : relative);
}

std::string python_word(const std::string& python) {
  if (is_on_path("python", python)) return "python";
  return python.empty() || is_on_path("python3", python) ? "python3" : with_slash(python);
}

// uv's environments have no pip.
bool uses_uv(const Situation& situation) {
  return situation.installed ? situation.installed->installer() == "uv"
                             : !situation.environment.named("pip") && find_program("uv");
}

std::string installer_words(const Situation& situation) {
  const std::string& python = situation.environment.python;
  if (!uses_uv(situation)) return python_word(python) + " -m pip install";
  return python.empty() ? "uv pip install" : "uv pip install --python " + with_slash(python);
}

}  // namespace

bool Situation::is_editable() const {
  return installed ? installed->editable : is_below(library, project.folder);
}

std::string shown_path(const std::string& path) {
  const std::string relative = relative_if_below(path);
  return shell::quoted(relative.starts_with('-') ? "./" + relative : relative);
}

std::string install_command(const Situation& situation, const std::vector<std::string>& settings,
                            const std::vector<std::string_view>& tools) {
  std::string command = installer_words(situation) + " --no-deps";
  if (uses_uv(situation)) command += " --reinstall";
  // A project that builds against a package of this Python must not be isolated from it. Isolation
  // also needs the network.
  const auto is_at_hand = [&](const Requirement& each) {
    return each.is_conditional || situation.environment.satisfies(each);
  };
  const auto is_runnable = [](std::string_view tool) { return find_program(tool).has_value(); };
  if (std::ranges::all_of(situation.project.requirements, is_at_hand) &&
      std::ranges::all_of(tools, is_runnable))
    command += " --no-build-isolation";
  // pip has the short -C only from 23.1.
  for (const std::string& setting : settings)
    command += " " + shell::quoted("--config-settings=" + setting);
  return fmt::format("{}{} {}", command, situation.is_editable() ? " -e" : "",
                     with_slash(situation.project.folder));
}

std::string add_packages_command(const Situation& situation,
                                 const std::vector<Requirement>& packages) {
  std::string command = installer_words(situation);
  for (const Requirement& each : packages) command += " " + shell::quoted(each.text);
  return command;
}

std::string debuginfo_command(const std::string& source, const std::string& build,
                              const std::string& python) {
  const bool is_default = python.empty() || is_on_path("python3", python);
  return fmt::format("pyext debuginfo {} -p {}{}", shown_path(source), shown_path(build),
                     is_default ? "" : " --python " + with_slash(python));
}

}  // namespace pyext::builds
