#include "inspect/values/knowledge.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/best_effort.h"

namespace pyext {
namespace {

std::vector<const Knowledge*>& installed_knowledge() {
  static std::vector<const Knowledge*> installed;
  return installed;
}

}  // namespace

void Knowledge::run_step(std::vector<std::string>& notes, const std::function<void()>& step) const {
  best_effort(fmt::format("apply what it knows about {}", name), notes, step);
}

std::span<const Knowledge* const> pack_knowledge() {
  return installed_knowledge();
}

void add_pack_knowledge(const Knowledge& knowledge) {
  installed_knowledge().push_back(&knowledge);
}

Conventions known_conventions() {
  Conventions conventions;
  for (const Knowledge* pack : pack_knowledge()) {
    std::ranges::copy(pack->glue, std::back_inserter(conventions.glue));
    if (pack->rename) conventions.renamers.emplace_back(pack->rename);
    if (pack->relocate) conventions.relocators.emplace_back(pack->relocate);
  }
  conventions.wrappers = from_all_packs(&Knowledge::wrappers);
  conventions.team_runtimes = from_all_packs(&Knowledge::team_runtimes);
  conventions.glue.push_back(cxx_library_glue());
  return conventions;
}

}  // namespace pyext
