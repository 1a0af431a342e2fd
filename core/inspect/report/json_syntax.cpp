#include "inspect/report/json_syntax.h"

#include <algorithm>
#include <utility>

namespace pyext {
namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

}  // namespace

JsonSyntax::Step JsonSyntax::add(char c) {
  if (in_string()) return add_to_string(c);
  if (state_ == State::kInWord) {
    if (c != rest_of_word_[0]) return Step::kInvalid;
    rest_of_word_.remove_prefix(1);
    if (rest_of_word_.empty()) state_ = State::kAfterValue;
    return Step::kOther;
  }
  if (state_ == State::kInNumber) {
    if (is_digit(c) || c == '.' || c == 'e' || c == 'E' || c == '+' || c == '-')
      return Step::kOther;
    state_ = State::kAfterValue;
  }
  if (c == ' ' || c == '\t' || c == '\r') return Step::kOther;
  const bool may_close = std::exchange(just_opened_, false) || state_ == State::kAfterValue;
  if (may_close && (c == '}' || c == ']')) return close(c);
  if (state_ == State::kValue) return start_value(c);
  if (state_ == State::kKey && c == '"') {
    state_ = State::kInKey;
    return Step::kKeyStart;
  }
  if (c != (state_ == State::kColon ? ':' : ',') || state_ == State::kKey) return Step::kInvalid;
  state_ = c == ',' && in_object() ? State::kKey : State::kValue;
  return Step::kOther;
}

JsonSyntax::Step JsonSyntax::add_to_string(char c) {
  if (std::exchange(escaped_, false)) return Step::kOther;
  escaped_ = c == '\\';
  if (c != '"') return Step::kOther;
  const bool is_key = state_ == State::kInKey;
  state_ = is_key ? State::kColon : State::kAfterValue;
  return is_key ? Step::kKeyEnd : Step::kStringEnd;
}

JsonSyntax::Step JsonSyntax::start_value(char c) {
  if (c == '{' || c == '[') {
    if (depth_ == kDeepest) return Step::kInvalid;
    ++depth_;
    objects_ = (objects_ << 1) | static_cast<uint64_t>(c == '{');
    state_ = c == '{' ? State::kKey : State::kValue;
    just_opened_ = true;
    return Step::kOpen;
  }
  if (c == '"' || c == '-' || is_digit(c)) {
    state_ = c == '"' ? State::kInString : State::kInNumber;
    return Step::kValueStart;
  }
  for (const std::string_view word : {"true", "false", "null"}) {
    if (c != word[0]) continue;
    state_ = State::kInWord;
    rest_of_word_ = word.substr(1);
    return Step::kValueStart;
  }
  return Step::kInvalid;
}

JsonSyntax::Step JsonSyntax::close(char c) {
  if (depth_ == 0 || in_object() != (c == '}')) return Step::kInvalid;
  --depth_;
  objects_ >>= 1;
  state_ = State::kAfterValue;
  return Step::kClose;
}

bool JsonSyntax::accepts(std::string_view text) const {
  JsonSyntax trial = *this;
  for (const char c : text) {
    const Step step = trial.add(c);
    if (step == Step::kInvalid) return false;
    if (step == Step::kClose && trial.depth_ == 0) return true;
  }
  // A word at the end of a log line, such as "t", is no start of "true".
  return trial.state_ != State::kInWord;
}

size_t JsonSyntax::skippable(std::string_view text) const {
  if (!in_string() || escaped_) return 0;
  const auto is_special = [](char c) { return c == '"' || c == '\\'; };
  return static_cast<size_t>(std::ranges::find_if(text, is_special) - text.begin());
}

}  // namespace pyext
