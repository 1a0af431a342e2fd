#pragma once

#include <cstdint>
#include <string>

// The values of datetime64 and timedelta64.
namespace pyext::numpy {

inline constexpr int64_t kNotATime = INT64_MIN;

// A PyArray_DatetimeMetaData.
struct TimeUnit {
  static constexpr int32_t kHours = 5;
  static constexpr int32_t kGeneric = 14;

  int32_t base = kGeneric;
  int32_t multiple = 1;

  // "ns" or "15m"; empty for the generic unit.
  std::string text() const;
};

// ISO 8601, down to the unit; or "NaT".
std::string iso_time(int64_t value, TimeUnit unit);

}  // namespace pyext::numpy
