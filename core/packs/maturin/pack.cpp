// The build backend maturin, which runs cargo.

#include "packs/pack.h"

#include "inspect/builds/backend.h"
#include "support/environment.h"
#include "support/file.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::maturin {
namespace {

bool builds_project(const builds::Project& project) {
  return project.backend == "maturin";
}

bool may_strip(const builds::Project& project) {
  const size_t table = project.settings.find("[tool.maturin]");
  return table != std::string::npos && contains(project.settings.substr(table), "strip");
}

// The variables that overrule a project which takes the debug info out of the dev profile too.
std::string overrides(const builds::Project& project) {
  const std::string manifest = read_file(project.folder + "/Cargo.toml").value_or("");
  const size_t table = manifest.find("[profile.dev]");
  const std::string profile =
      table == std::string::npos ? "" : manifest.substr(table, manifest.find("\n[", table) - table);
  std::string words;
  if (may_strip(project)) words += "MATURIN_STRIP=false ";
  if (contains(profile, "debug")) words += "CARGO_PROFILE_DEV_DEBUG=true ";
  if (contains(profile, "strip")) words += "CARGO_PROFILE_DEV_STRIP=false ";
  if (contains(profile, "opt-level")) words += "CARGO_PROFILE_DEV_OPT_LEVEL=0 ";
  return words;
}

// `maturin develop` installs into the active environment, whichever Python runs the program.
// It does not heed MATURIN_STRIP.
bool can_develop(const builds::Situation& situation) {
  return situation.is_editable() && !may_strip(situation.project) &&
         situation.project.has("Cargo.toml") && find_program("maturin") &&
         directory_name(situation.environment.python) == environment("VIRTUAL_ENV") + "/bin";
}

std::string debug_command(const builds::Situation& situation) {
  std::string command = overrides(situation.project);
  if (!can_develop(situation))
    return command + builds::install_command(situation, {"build-args=--profile=dev"}, {"maturin"});
  command += "maturin develop --profile dev";
  const std::string manifest = builds::shown_path(situation.project.folder + "/Cargo.toml");
  return manifest == "Cargo.toml" ? command : command + " -m " + manifest;
}

constexpr builds::Backend kBackend{builds_project, debug_command};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.build_backend = &kBackend;
  return pack;
}

}  // namespace pyext::maturin
