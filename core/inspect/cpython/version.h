#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pyext::cpython {

struct Version {
  int major = 0;
  int minor = 0;
  int micro = 0;
  std::string prerelease;  // "rc1"

  // From PY_VERSION_HEX.
  static Version from_hex(uint64_t hex);
  // From the start of sys.version, such as "3.8.0rc1 (default, …".
  static std::optional<Version> parse(std::string_view text);

  std::string text() const;
};

}  // namespace pyext::cpython
