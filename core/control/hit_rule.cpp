#include "control/hit_rule.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace pyext::control {

HitRule HitRule::parse(std::string_view text) {
  HitRule rule;
  text = trim(text);
  if (text.empty()) return rule;
  const size_t digits = std::min(text.find_first_not_of("<>=%"), text.size());
  const std::string_view sign = text.substr(0, digits);
  const int64_t number = parse_signed(trim(text.substr(digits))).value_or(-1);
  const auto count = static_cast<uint64_t>(number);
  if ((sign.empty() || sign == "=" || sign == "==") && number > 0) {
    rule.first_ = rule.last_ = count;
  } else if ((sign == ">" || sign == ">=") && number >= 0) {
    rule.first_ = sign == ">" ? count + 1 : count;
  } else if ((sign == "<" || sign == "<=") && number > 0) {
    rule.last_ = sign == "<" ? count - 1 : count;
  } else if (sign == "%" && number > 0) {
    rule.period_ = count;
  } else {
    throw Error("\"{}\" is no hit count. Write 5, >5, >=5, <5, <=5 or %5.", text);
  }
  return rule;
}

std::string HitRule::settings() const {
  return fmt::format("({},{},{})", first_, last_, period_);
}

}  // namespace pyext::control
