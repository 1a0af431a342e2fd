#include "apps/rebuild/nvcc_flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "support/file.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

template <size_t N>
using Spellings = std::array<std::string_view, N>;

constexpr Spellings<8> kLinkTimeFlags{"-dlto",           "--dlink-time-opt", "-lto",
                                      "--lto",           "-gen-opt-lto",     "--gen-opt-lto",
                                      "--link-time-opt", "-link-time-opt"};
// Each of the following takes a value, after "=" or as the next word.
constexpr Spellings<8> kLevelOptions{"-O",    "--optimize", "--opt-level", "-opt",
                                     "-dopt", "--dopt",     "-Ofc",        "--Ofast-compile"};
constexpr Spellings<4> kToolOptions{"-Xptxas", "--ptxas-options", "-Xcicc", "--cicc-options"};
constexpr Spellings<6> kTargetOptions{"-gencode",           "--generate-code", "-arch",
                                      "--gpu-architecture", "-code",           "--gpu-code"};

template <size_t N>
bool is_spelling(std::string_view word, const Spellings<N>& spellings) {
  return std::ranges::count(spellings, word) > 0;
}

// "-v,-O3" or "-v --opt-level 3" gives "-v". `takes_level` carries over to the next list, as in
// `-Xptxas --opt-level -Xptxas 3`.
std::string without_levels(std::string list, bool& takes_level) {
  std::ranges::replace(list, ' ', ',');
  std::vector<std::string_view> kept;
  for (const std::string_view flag : split(list, ',')) {
    if (flag.empty() || std::exchange(takes_level, is_spelling(flag, kLevelOptions))) continue;
    if (!flag.starts_with("-O") && !is_spelling(flag.substr(0, flag.find('=')), kLevelOptions))
      kept.push_back(flag);
  }
  return fmt::format("{}", fmt::join(kept, ","));
}

std::string with_plain_targets(std::string targets) {
  for (size_t at = targets.find("lto_"); at != std::string::npos; at = targets.find("lto_", at))
    targets.replace(at, 3, "sm");
  return targets;
}

}  // namespace

bool runs_nvcc(const shell::Command& command) {
  return std::ranges::any_of(
      command, [](const shell::Word& word) { return base_name(word.value) == "nvcc"; });
}

shell::Command without_device_optimisation(const shell::Command& command) {
  shell::Command kept;
  bool takes_level = false;
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i].value;
    const std::string name = word.substr(0, word.find('='));
    if (is_spelling(word, kLinkTimeFlags)) continue;
    const bool is_tool = is_spelling(name, kToolOptions);
    const bool is_level = is_spelling(name, kLevelOptions);
    const bool is_apart = name == word;
    if ((!is_tool && !is_level && !is_spelling(name, kTargetOptions)) ||
        (is_apart && i + 1 == command.size())) {
      kept.push_back(command[i]);
      // What these pass on is for the host's tools, whatever it looks like.
      if ((word == "-Xcompiler" || word == "--compiler-options") && i + 1 < command.size())
        kept.push_back(command[++i]);
      continue;
    }
    const std::string value = is_apart ? command[++i].value : word.substr(name.size() + 1);
    if (is_level) continue;
    const std::string rest =
        is_tool ? without_levels(value, takes_level) : with_plain_targets(value);
    if (!rest.empty()) kept.push_back(shell::Word::of(fmt::format("{}={}", name, rest)));
  }
  return kept;
}

}  // namespace pyext::rebuild
