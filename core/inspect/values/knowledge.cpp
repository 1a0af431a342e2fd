#include "inspect/values/knowledge.h"

#include <algorithm>

namespace pyext {
namespace {

std::vector<const Knowledge*>& installed_knowledge() {
  static std::vector<const Knowledge*> installed;
  return installed;
}

}  // namespace

std::span<const Knowledge* const> pack_knowledge() {
  return installed_knowledge();
}

void add_pack_knowledge(const Knowledge& knowledge) {
  installed_knowledge().push_back(&knowledge);
}

Conventions known_conventions() {
  Conventions conventions = common_conventions();
  for (const Knowledge* pack : pack_knowledge()) {
    std::ranges::copy(pack->glue, std::back_inserter(conventions.glue));
    if (pack->rename) conventions.renamers.emplace_back(pack->rename);
  }
  return conventions;
}

}  // namespace pyext
