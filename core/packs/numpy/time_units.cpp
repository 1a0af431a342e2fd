#include "packs/numpy/time_units.h"

#include <fmt/format.h>

#include <array>
#include <chrono>

namespace pyext::numpy {
namespace {

// A day has more attoseconds than 64 bits hold.
__extension__ using Ticks = __int128;

enum TimeBase : uint8_t {
  kYears = 0,
  kMonths = 1,
  kWeeks = 2,
  kDays = 4,
  kMinutes = 6,
  kSeconds = 7
};
constexpr std::array kUnitNames{"Y", "M",  "W",  "B",  "D",  "h",  "m",
                                "s", "ms", "us", "ns", "ps", "fs", "as"};
constexpr int kEpoch = 1970;

// Returns the remainder, which is never negative, and leaves the quotient.
int64_t take_remainder(Ticks& value, int64_t divisor) {
  const Ticks rest = ((value % divisor) + divisor) % divisor;
  value = (value - rest) / divisor;
  return static_cast<int64_t>(rest);
}

// The calendar repeats after 400 years, and std::chrono has too few years without that.
std::string iso_day(Ticks days) {
  constexpr int64_t kDaysOfCycle = 146'097;
  const std::chrono::days within(take_remainder(days, kDaysOfCycle));
  const std::chrono::year_month_day date{std::chrono::sys_days(within)};
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int64_t>((days * 400) + int{date.year()}),
                     unsigned{date.month()}, unsigned{date.day()});
}

}  // namespace

std::string TimeUnit::text() const {
  if (base == kGeneric) return "";
  const std::string name =
      base >= 0 && base < kGeneric ? kUnitNames.at(static_cast<size_t>(base)) : "?";
  return multiple == 1 ? name : std::to_string(multiple) + name;
}

std::string iso_time(int64_t value, TimeUnit unit) {
  if (value == kNotATime || unit.base < 0 || unit.base >= TimeUnit::kGeneric) return "NaT";
  Ticks ticks = Ticks{value} * unit.multiple;
  if (unit.base == kYears) return fmt::format("{:04}", static_cast<int64_t>(ticks + kEpoch));
  if (unit.base == kMonths) {
    const int64_t month = take_remainder(ticks, 12) + 1;
    return fmt::format("{:04}-{:02}", static_cast<int64_t>(ticks + kEpoch), month);
  }
  if (unit.base <= kDays) return iso_day(unit.base == kWeeks ? ticks * 7 : ticks);
  std::string clock;
  for (int32_t base = unit.base; base > kSeconds; --base)
    clock.insert(0, fmt::format("{:03}", take_remainder(ticks, 1000)));
  if (unit.base > kSeconds) clock.insert(0, ".");
  for (int32_t base = std::min<int32_t>(unit.base, kSeconds); base >= kMinutes; --base)
    clock.insert(0, fmt::format(":{:02}", take_remainder(ticks, 60)));
  const int64_t hour = take_remainder(ticks, 24);
  return fmt::format("{}T{:02}{}", iso_day(ticks), hour, clock);
}

}  // namespace pyext::numpy
