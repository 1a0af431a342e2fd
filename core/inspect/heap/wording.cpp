// The words for a holder, which py-memory and the report of an out-of-memory death share.

#include <array>

#include "inspect/heap/survey.h"
#include "support/text.h"

namespace pyext::heap {
namespace {

std::string in_thread(const Place& place) {
  return place.thread.empty() ? "" : " of thread " + place.thread;
}

std::string in_many_frames(const Place& place) {
  std::string text = fmt::format(" in {} of {}", count_of(place.frame_count, "frame"), place.scope);
  if (!place.expression.empty() && place.expression != place.path)
    text += ", such as `" + place.expression + "`";
  return place.kept_by.empty() ? text : text + ", kept by " + place_text(place.kept_by.front());
}

// What is in backquotes can be given to a command.
std::string quoted_path(const Place& place) {
  if (place.expression.empty() || place.expression == place.path || place.frame_count > 1)
    return "`" + place.path + "`";
  if (place.expression == hex(place.address)) return place.path + " at `" + place.expression + "`";
  return "`" + place.expression + "`";
}

std::string where_it_is(const Place& place) {
  if (place.frame_count > 1) return in_many_frames(place);
  switch (place.kind) {
    case Place::Kind::kLocal:
      return " in " + place.scope + in_thread(place);
    case Place::Kind::kSuspended:
      return fmt::format(" in {}, a frame kept by {}", place.scope,
                         place_text(place.kept_by.at(0)));
    case Place::Kind::kGlobal:
      return place.scope == "__main__" ? " in __main__" : " in module " + place.scope;
    case Place::Kind::kTemporary:
      return ", probably a temporary value in " + place.scope + in_thread(place);
    case Place::Kind::kThread:
      return ", thread-local data" +
             (place.thread.empty() ? " of the main thread" : in_thread(place));
    case Place::Kind::kNative:
      return ", which only native code holds";
    case Place::Kind::kGarbage:
      return ", which is garbage";
    default:
      return "";
  }
}

}  // namespace

std::string size_text(uint64_t bytes) {
  constexpr std::array kUnits{"kB", "MB", "GB", "TB", "PB"};
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < kUnits.size(); ++unit) amount /= 1000;
  return fmt::format("{:.{}f} {}", amount, amount < 9.95 ? 1 : 0, kUnits.at(unit));
}

std::string place_text(const Place& place) {
  if (place.path.empty()) {
    return place.kind == Place::Kind::kGarbage ? "garbage in cycles that no variable reaches"
                                               : "objects that only native code holds";
  }
  const std::string closure = place.closure_variable.empty()
                                  ? ""
                                  : ", through the closure's `" + place.closure_variable + "`";
  return printable(fmt::format("{}{}{}{}", place.is_exact ? "" : "something within ",
                               quoted_path(place), where_it_is(place), closure));
}

std::string contents_text(const Contents& contents) {
  return printable(count_of(contents.count, contents.noun) +
                   (contents.remark.empty() ? "" : ", " + contents.remark));
}

std::string holder_line(const Holder& holder, std::string (*word_size)(uint64_t)) {
  std::string line = holder.is_partial ? "at least " : "";
  if (holder.is_estimate) line = "about ";
  line += word_size(holder.bytes);
  if (!holder.device.empty()) line += " on " + printable(holder.device);
  line += fmt::format(": {}{}", holder.is_rest ? "the rest of " : "", place_text(holder.place));
  if (holder.contents) line += " (" + contents_text(*holder.contents) + ")";
  if (holder.shared_with.empty()) return line;
  std::vector<std::string> others;
  others.reserve(holder.shared_with.size());
  for (const Place& place : holder.shared_with) others.push_back(place_text(place));
  const bool is_all = holder.shared_bytes >= holder.bytes - (holder.bytes / 20);
  return fmt::format("{}; {}shared with {}", line,
                     is_all ? "" : word_size(holder.shared_bytes) + " of it ", list_of(others));
}

}  // namespace pyext::heap
