#pragma once

#include <optional>
#include <string>

#include "inspect/symbols/process.h"
#include "platform/elf/cursor.h"

namespace pyext::numpy {

// Writes a floating-point scalar as str() does, with the fewest digits that identify it.
class FloatStyle {
 public:
  // From NumPy 2.3, float16 and float32 turn to an exponent at a smaller size than float64 does.
  FloatStyle(Process& process, bool has_early_exponents);

  // Each takes little-endian bytes. Nothing for a long double of another architecture.
  std::optional<std::string> real(Bytes value) const;
  // "1+2j" or "2j", without parentheses.
  std::optional<std::string> complex(Bytes value) const;

 private:
  std::optional<std::string> without_point(Bytes value) const;

  bool reads_long_double_;
  bool has_early_exponents_;
};

}  // namespace pyext::numpy
