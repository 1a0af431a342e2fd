#include "inspect/cpython/computed_members.h"

#include <algorithm>

namespace pyext::cpython {

std::vector<Type::Member> computed_members(const Layout& layout, const Type& type) {
  const auto at = [](auto field) { return static_cast<uint64_t>(field.offset); };
  if (type.derives_from("BaseException")) {
    const uint64_t context = at(layout.holder.exception_context);
    return {{"args", at(layout.holder.exception_arguments)},
            {"__traceback__", context - kWord},
            {"__context__", context},
            {"__cause__", at(layout.holder.exception_cause)}};
  }
  if (type.derives_from("traceback")) return {{"tb_next", layout.object.header_size}};
  const auto closure = std::ranges::find(type.members, "__closure__", &Type::Member::name);
  if (!type.derives_from("function") || closure == type.members.end()) return {};
  return {{"__defaults__", closure->offset - (2 * kWord)},
          {"__kwdefaults__", closure->offset - kWord}};
}

}  // namespace pyext::cpython
