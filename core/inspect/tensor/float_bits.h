#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include "inspect/tensor/dtype.h"

namespace pyext::tensor {

// Finds NaN and Inf among floats of any format, by their bits, which are an unsigned `Bits`.
// Nothing here branches or widens, so a loop tests as many elements at once as fit into a vector.
template <class Bits>
class FloatBits {
 public:
  explicit FloatBits(const FloatFormat& format) {
    constexpr Bits kOnes = std::numeric_limits<Bits>::max();
    if (format.specials == FloatFormat::Specials::kIeee) {
      last_number_ = static_cast<Rank>(kMagnitude >> format.mantissa_bits << format.mantissa_bits);
      last_finite_ = static_cast<Rank>(last_number_ - 1);
    } else if (format.specials == FloatFormat::Specials::kNanIsNegativeZero) {
      mask_ = kOnes;
      flip_ = kOnes;
    } else if (!has_sign(format)) {
      mask_ = kOnes;
      flip_ = kOnes ^ kMagnitude;
    }
  }

  static bool has_sign(const FloatFormat& format) {
    return std::cmp_less(format.exponent_bits + format.mantissa_bits, 8 * sizeof(Bits));
  }

  bool is_finite(Bits bits) const { return rank(bits) <= last_finite_; }
  bool is_nan(Bits bits) const { return rank(bits) > last_number_; }

 private:
  using Rank = std::make_signed_t<Bits>;  // Before AVX-512, x86 compares only signed lanes.
  static constexpr Bits kMagnitude = std::numeric_limits<Rank>::max();

  // Is higher for an infinity than for any finite number, and higher still for a NaN.
  Rank rank(Bits bits) const { return static_cast<Rank>((bits & mask_) ^ flip_); }

  Bits mask_ = kMagnitude;
  Bits flip_ = 0;
  Rank last_finite_ = kMagnitude - 1;
  Rank last_number_ = kMagnitude - 1;
};

}  // namespace pyext::tensor
