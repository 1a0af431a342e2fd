#pragma once

#include <string_view>

#include "platform/memory/address.h"

namespace pyext {

// An array that is a native object, and has not been read yet. Values::read_array reads it.
struct ArrayHandle {
  std::string_view type;  // of the object; it tells which pack can read it
  Address address;

  explicit operator bool() const { return static_cast<bool>(address); }
};

}  // namespace pyext
