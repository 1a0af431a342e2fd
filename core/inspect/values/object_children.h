#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "inspect/values/values.h"

namespace pyext {

// An object that another one holds, and how it holds it.
struct Child {
  enum class Kind : uint8_t { kIndex, kKey, kSetMember, kAttribute };

  cpython::Object object;
  Kind kind = Kind::kIndex;
  size_t index = 0;
  cpython::Object key;
  std::string_view attribute;

  // The expression for the child, given that for its parent. It costs a repr for a key. A set's
  // member has no such expression, so its path is its address.
  std::string path(Values& values, std::string_view parent) const;
};

// Visits an object's items and then its attributes: of each, at most about `limit`. Returns false
// if it has more. Throws ReadError.
bool for_each_child(Values& values, cpython::Object parent, size_t limit,
                    const std::function<void(const Child&)>& visit);

}  // namespace pyext
