#pragma once

#include <string>

namespace pyext {

// "pyext 1.2.3".
inline std::string version_line() {
  return "pyext " PYEXT_VERSION;
}

}  // namespace pyext
