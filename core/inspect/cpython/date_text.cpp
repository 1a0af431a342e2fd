#include <fmt/ranges.h>

#include <array>

#include "inspect/cpython/library_values.h"
#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

// What follows the object header in the structures of datetime.h. An object without a time zone
// ends before the pointer to one.
using DateBytes = std::array<uint8_t, 4>;   // the year in two, the month, the day
using ClockBytes = std::array<uint8_t, 6>;  // the hour, minute and second, microseconds in three
struct DateBody {
  int64_t hash;
  uint8_t has_zone;
  DateBytes date;
};
struct TimeBody {
  int64_t hash;
  uint8_t has_zone;
  ClockBytes clock;
  uint8_t fold;
};
struct DateTimeBody {
  int64_t hash;
  uint8_t has_zone;
  DateBytes date;
  ClockBytes clock;
  uint8_t fold;
};
struct DeltaBody {
  int64_t hash;
  int32_t days;
  int32_t seconds;
  int32_t microseconds;
};

// No header has these.
struct FixedZoneBody {
  Object offset;
  Object name;  // null if it was given none
};
struct ZoneInfoBody {
  Object key;
  Object file_repr;
};

std::string date_arguments(const DateBytes& date) {
  return fmt::format("{}, {}, {}", (date[0] << 8) | date[1], date[2], date[3]);
}

std::string clock_arguments(const ClockBytes& clock) {
  const int microseconds = (clock[3] << 16) | (clock[4] << 8) | clock[5];
  std::string text = fmt::format("{}, {}", clock[0], clock[1]);
  if (clock[2] != 0 || microseconds != 0) text += fmt::format(", {}", clock[2]);
  if (microseconds != 0) text += fmt::format(", {}", microseconds);
  return text;
}

template <class Body>
std::string zone_argument(const Python& python, Object object, const Body& body,
                          const InnerText& inner) {
  if (!body.has_zone) return "";
  const Address end = object + python.layout.object.header_size + sizeof(Body);
  return ", tzinfo=" + inner(python.memory.read<Object>(end));
}

std::string delta_arguments(const DeltaBody& delta) {
  std::vector<std::string> parts;
  if (delta.days != 0) parts.push_back(fmt::format("days={}", delta.days));
  if (delta.seconds != 0) parts.push_back(fmt::format("seconds={}", delta.seconds));
  if (delta.microseconds != 0) parts.push_back(fmt::format("microseconds={}", delta.microseconds));
  return parts.empty() ? "0" : fmt::format("{}", fmt::join(parts, ", "));
}

// What follows the name of the type.
std::optional<std::string> date_tail(Types& types, Object object, const InnerText& inner) {
  const Python& python = types.python();
  const Type& type = types.of(object);
  if (type.derives_from("datetime.datetime")) {
    const auto body = read_body<DateTimeBody>(python, object);
    return fmt::format("({}, {}{}{})", date_arguments(body.date), clock_arguments(body.clock),
                       body.fold ? ", fold=1" : "", zone_argument(python, object, body, inner));
  }
  if (type.derives_from("datetime.date"))
    return fmt::format("({})", date_arguments(read_body<DateBody>(python, object).date));
  if (type.derives_from("datetime.time")) {
    const auto body = read_body<TimeBody>(python, object);
    return fmt::format("({}{}{})", clock_arguments(body.clock),
                       zone_argument(python, object, body, inner), body.fold ? ", fold=1" : "");
  }
  if (type.derives_from("datetime.timedelta"))
    return fmt::format("({})", delta_arguments(read_body<DeltaBody>(python, object)));
  if (type.derives_from("datetime.timezone")) {
    const auto [offset, name] = read_body<FixedZoneBody>(python, object);
    if (name) return fmt::format("({}, {})", inner(offset), inner(name));
    const auto delta = read_body<DeltaBody>(python, offset);
    const bool is_utc = delta.days == 0 && delta.seconds == 0 && delta.microseconds == 0;
    return is_utc ? ".utc" : fmt::format("({})", inner(offset));
  }
  if (!type.derives_from("zoneinfo.ZoneInfo")) return std::nullopt;
  const auto [key, file_repr] = read_body<ZoneInfoBody>(python, object);
  if (types.of(key).name != "NoneType") return fmt::format("(key={})", inner(key));
  return fmt::format(".from_file({})", printable(read_str(python, file_repr)));
}

}  // namespace

std::optional<std::string> date_text(Types& types, Object object, const InnerText& inner) {
  const auto tail = date_tail(types, object, inner);
  return tail ? std::optional(printable(types.of(object).name) + *tail) : std::nullopt;
}

}  // namespace pyext::cpython
