// The build backend meson-python.

#include "packs/pack.h"

#include "inspect/builds/backend.h"

namespace pyext::meson {
namespace {

bool builds_project(const builds::Project& project) {
  return project.backend == "mesonpy";
}

std::string debug_command(const builds::Situation& situation) {
  // An editable install loads the library from its Ninja folder, where one file can be rebuilt.
  if (!situation.library.empty() && !situation.is_installed_copy) return "";
  const std::vector<std::string_view> tools{"meson", "ninja"};
  const builds::Translation* translation = situation.translation();
  if (!translation)
    return builds::install_command(situation, {"setup-args=-Dbuildtype=debug"}, tools);
  // Before 23.1, pip keeps only the last value of a setting. So the C flags go another way.
  const std::string setting =
      fmt::format("setup-args=-D{}_args={}", builds::normalised_name(situation.language->name),
                  translation->flag);
  return "CFLAGS='-g -O0' CXXFLAGS='-g -O0' " +
         builds::install_command(situation, {setting}, tools);
}

constexpr builds::Backend kBackend{builds_project, debug_command};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.build_backend = &kBackend;
  return pack;
}

}  // namespace pyext::meson
