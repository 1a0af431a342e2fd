#include "inspect/cpython/version.h"

#include <fmt/format.h>

#include "support/text.h"

namespace pyext::cpython {

Version Version::from_hex(uint64_t hex) {
  const auto bits = [&](int shift, unsigned mask) {
    return static_cast<int>((hex >> shift) & mask);
  };
  Version version{bits(24, 0xff), bits(16, 0xff), bits(8, 0xff), ""};
  const int level = bits(4, 0xf);
  if (level == 0xa) version.prerelease = fmt::format("a{}", bits(0, 0xf));
  if (level == 0xb) version.prerelease = fmt::format("b{}", bits(0, 0xf));
  if (level == 0xc) version.prerelease = fmt::format("rc{}", bits(0, 0xf));
  return version;
}

std::optional<Version> Version::parse(std::string_view text) {
  const auto parts = split(take_word(text), '.');
  if (parts.size() != 3) return std::nullopt;
  const size_t digits = std::min(parts[2].find_first_not_of("0123456789"), parts[2].size());
  const auto major = parse_unsigned(parts[0]);
  const auto minor = parse_unsigned(parts[1]);
  const auto micro = parse_unsigned(parts[2].substr(0, digits));
  if (!major || !minor || !micro || *major > 0xff || *minor > 0xff || *micro > 0xff) return {};
  return Version{static_cast<int>(*major), static_cast<int>(*minor), static_cast<int>(*micro),
                 std::string(parts[2].substr(digits))};
}

std::string Version::text() const {
  return fmt::format("{}.{}.{}{}", major, minor, micro, prerelease);
}

}  // namespace pyext::cpython
