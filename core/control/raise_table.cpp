#include "control/raise_table.h"

#include <algorithm>

#include "control/agent_channel.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext::control {
namespace {

std::string_view agents_word(RaiseWatch::When when) {
  if (when == RaiseWatch::When::kRaised) return "raised";
  if (when == RaiseWatch::When::kInOwnCode) return "own";
  return when == RaiseWatch::When::kAnywhere ? "anywhere" : "uncaught";
}

}  // namespace

std::string RaiseWatch::description() const {
  std::string text =
      when == When::kUncaught ? "each uncaught Python exception" : "each Python exception";
  if (!pattern.empty()) text += " whose type or message has " + pattern;
  if (when == When::kRaised && pattern.empty()) text += " but for the routine ones";
  if (when == When::kInOwnCode) text += ", in your own code";
  if (when == When::kAnywhere) text += ", in any code";
  return text;
}

bool RaiseTable::wants_native_frames() const {
  return std::ranges::any_of(watches_, &RaiseWatch::wants_native_frames);
}

int RaiseTable::add(RaiseWatch watch) {
  watch.number = ++last_number_;
  watches_.push_back(std::move(watch));
  return last_number_;
}

void RaiseTable::remove(const std::vector<int>& numbers) {
  for (const int number : numbers) {
    if (std::ranges::count(watches_, number, &RaiseWatch::number) == 0)
      throw Error("there is no break-on-raise {}. See `break-on-raise --list`.", number);
  }
  std::erase_if(watches_, [&](const RaiseWatch& each) {
    return numbers.empty() || std::ranges::count(numbers, each.number) > 0;
  });
}

std::string RaiseTable::list() const {
  std::string text;
  for (const RaiseWatch& each : watches_) {
    text += printable(fmt::format("{:<3} {}: matched {}", each.number, each.description(),
                                  count_of(each.hits, "time"))) +
            "\n";
  }
  return text.empty() ? "There is no break-on-raise.\n" : text;
}

std::string RaiseTable::settings() const {
  std::string items;
  for (const RaiseWatch& each : watches_) {
    items += fmt::format("({},{},'{}'),", each.number, python_text(each.pattern),
                         agents_word(each.when));
  }
  return items.empty() ? "" : fmt::format("'raises':[{}],", items);
}

const RaiseWatch* RaiseTable::on_hit(int number) {
  const auto found = std::ranges::find(watches_, number, &RaiseWatch::number);
  if (found == watches_.end()) return nullptr;
  ++found->hits;
  return &*found;
}

}  // namespace pyext::control
