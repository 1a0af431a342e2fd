#include "control/patterns.h"

#include "support/error.h"
#include "support/text.h"

namespace pyext::control {

bool Patterns::Entry::matches(const std::string& text) const {
  return has_pattern(text, pattern);
}

int Patterns::add(std::string pattern) {
  entries_.push_back({++last_number_, std::move(pattern)});
  return last_number_;
}

void Patterns::remove(const std::vector<int>& numbers) {
  if (numbers.empty()) entries_.clear();
  for (const int number : numbers) {
    if (std::erase_if(entries_, [&](const Entry& entry) { return entry.number == number; }) == 0) {
      throw Error("there is no {0} {1}. See `{0} --list`.", command_, number);
    }
  }
}

std::string Patterns::list() const {
  std::string text;
  for (const Entry& entry : entries_) {
    text += printable(fmt::format("{:<3} {}: matched {}", entry.number,
                                  entry.pattern.empty() ? "any" : entry.pattern,
                                  count_of(static_cast<uint64_t>(entry.hits), "time"))) +
            "\n";
  }
  return text.empty() ? fmt::format("There is no {}.\n", command_) : text;
}

}  // namespace pyext::control
