#pragma once

#include <cstdlib>
#include <string>

namespace pyext {

// A variable of pyext's own environment; empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace pyext
