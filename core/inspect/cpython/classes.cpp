#include "inspect/cpython/classes.h"

#include "inspect/cpython/objects.h"

namespace pyext::cpython {

bool has_base(const Types& types, Object type, std::string_view package, std::string_view name) {
  constexpr size_t kLongestOrder = 256;
  const Python& python = types.python();
  for (const Object base :
       sequence_items(python, python.read(type, python.layout.type.mro), kLongestOrder)) {
    const std::string own = name_of_type(python, base);
    if (own.substr(own.rfind('.') + 1) != name) continue;
    const std::string full = types.full_name(base);
    if (full.substr(0, full.find('.')) == package) return true;
  }
  return false;
}

}  // namespace pyext::cpython
