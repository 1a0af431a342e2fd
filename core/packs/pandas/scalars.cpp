#include "packs/pandas/scalars.h"

#include <array>
#include <chrono>

#include "inspect/cpython/objects.h"
#include "inspect/cpython/repr.h"
#include "support/text.h"

namespace pyext::pandas {
namespace {

using cpython::Object;

// What follows the object header. These derive from datetime and timedelta, whose own fields lack
// the nanoseconds. `value` counts in `unit`, which is one of NumPy's.
struct TimestampBody {
  int64_t hash;
  uint8_t has_zone;
  std::array<uint8_t, 10> local;  // as in a datetime
  Object zone;
  Address methods;
  int64_t value;
  int64_t nanosecond;
  int64_t year;
  int32_t unit;
};
struct TimedeltaBody {
  std::array<int64_t, 3> timedelta;
  Address methods;
  int64_t value;
  std::array<int64_t, 8> components;
  int32_t unit;
};

constexpr int64_t kSecondsOfDay = 86'400;
constexpr int64_t kNanosecondsOfSecond = 1'000'000'000;
constexpr size_t kLongestZone = 200;

struct Seconds {
  int64_t whole = 0;
  int64_t nanoseconds = 0;  // never negative
};

// Nothing for a unit that pandas does not use, which means that the layout is another.
std::optional<Seconds> in_seconds(int64_t value, int32_t unit) {
  constexpr int32_t kSecondsUnit = 7;
  constexpr std::array<int64_t, 4> kTicks{1, 1000, 1'000'000, kNanosecondsOfSecond};
  if (unit < kSecondsUnit || unit - kSecondsUnit >= std::ssize(kTicks)) return std::nullopt;
  const int64_t ticks = kTicks.at(static_cast<size_t>(unit - kSecondsUnit));
  const int64_t rest = value % ticks;
  return Seconds{(value / ticks) - (rest < 0 ? 1 : 0),
                 (rest < 0 ? rest + ticks : rest) * (kNanosecondsOfSecond / ticks)};
}

std::string clock_text(int64_t second_of_day, int64_t nanoseconds) {
  const std::string clock = fmt::format("{:02}:{:02}:{:02}", second_of_day / 3600,
                                        second_of_day / 60 % 60, second_of_day % 60);
  if (nanoseconds % 1000 != 0) return fmt::format("{}.{:09}", clock, nanoseconds);
  return nanoseconds == 0 ? clock : fmt::format("{}.{:06}", clock, nanoseconds / 1000);
}

std::string offset_text(int64_t seconds, std::string_view separator) {
  const int64_t minutes = std::abs(seconds) / 60;
  return fmt::format("{}{:02}{}{:02}", seconds < 0 ? '-' : '+', minutes / 60, separator,
                     minutes % 60);
}

std::optional<std::string> timestamp_text(cpython::Types& types, Object object) {
  namespace chrono = std::chrono;
  constexpr int64_t kLastYear = 9999;
  const auto body = cpython::read_body<TimestampBody>(types.python(), object);
  const auto utc = in_seconds(body.value, body.unit);
  if (!utc || body.year < 1 || body.year > kLastYear) return std::nullopt;
  const auto& local = body.local;
  const int64_t second = (local[4] * 3600) + (local[5] * 60) + local[6];
  const std::string text = fmt::format("Timestamp('{}-{:02}-{:02} {}", body.year, local[2],
                                       local[3], clock_text(second, utc->nanoseconds));
  if (!body.has_zone) return text + "')";
  const chrono::sys_days day = chrono::year(static_cast<int>(body.year)) / local[2] / local[3];
  const int64_t at = (day.time_since_epoch().count() * kSecondsOfDay) + second;
  if (utc->whole < at - kSecondsOfDay || utc->whole > at + kSecondsOfDay) return std::nullopt;
  return fmt::format("{}{}', tz='{}')", text, offset_text(at - utc->whole, ""),
                     zone_name(types, body.zone));
}

std::optional<std::string> timedelta_text(const cpython::Python& python, Object object) {
  const auto body = cpython::read_body<TimedeltaBody>(python, object);
  const auto span = in_seconds(body.value, body.unit);
  if (!span) return std::nullopt;
  const int64_t rest = span->whole % kSecondsOfDay;
  const int64_t days = (span->whole / kSecondsOfDay) - (rest < 0 ? 1 : 0);
  return fmt::format("Timedelta('{} days {}{}')", days, days < 0 ? "+" : "",
                     clock_text(rest < 0 ? rest + kSecondsOfDay : rest, span->nanoseconds));
}

}  // namespace

std::string zone_name(cpython::Types& types, Object zone) {
  const cpython::Python& python = types.python();
  if (types.of(zone).derives_from("datetime.timezone")) {
    struct Offset {
      int64_t hash;
      int32_t days;
      int32_t seconds;
    };
    const auto [delta, name] = cpython::read_body<std::array<Object, 2>>(python, zone);
    if (name) return printable(cpython::read_str(python, name, kLongestZone));
    const auto offset = cpython::read_body<Offset>(python, delta);
    const int64_t seconds = (offset.days * kSecondsOfDay) + offset.seconds;
    return seconds == 0 ? "UTC" : "UTC" + offset_text(seconds, ":");
  }
  for (const std::string_view name : {"key", "zone"}) {  // of zoneinfo, and of pytz
    Object found = types.own_attribute(zone, name);
    if (!found) found = types.class_attribute(types.of(zone).address, name);
    if (found && types.of(found).derives_from("str"))
      return printable(cpython::read_str(python, found, kLongestZone));
  }
  return cpython::repr(types, {}, zone, kLongestZone);
}

std::optional<std::string> scalar_text(cpython::Types& types, Object object,
                                       const cpython::Type& type) {
  if (type.derives_from("pandas._libs.missing.C_NAType")) return "<NA>";
  if (type.derives_from("pandas._libs.tslibs.nattype._NaT")) return "NaT";
  if (type.derives_from("pandas._libs.tslibs.timestamps._Timestamp"))
    return timestamp_text(types, object);
  if (type.derives_from("pandas._libs.tslibs.timedeltas._Timedelta"))
    return timedelta_text(types.python(), object);
  return std::nullopt;
}

}  // namespace pyext::pandas
