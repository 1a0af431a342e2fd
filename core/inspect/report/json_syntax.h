#pragma once

#include <cstdint>
#include <string_view>

namespace pyext {

// Follows the grammar of one JSON value, a character at a time, to tell JSON from the log around
// it. A copy is cheap, so a line can be tried before it is accepted. The inside of a string or a
// number is left for the real parser to check.
class JsonSyntax {
 public:
  // What a character was.
  enum class Step : uint8_t {
    kInvalid,
    kOther,
    kOpen,   // { or [
    kClose,  // } or ]
    kKeyStart,
    kKeyEnd,
    kValueStart,  // of a string, number, true, false or null
    kStringEnd,
  };

  static constexpr int kDeepest = 64;

  Step add(char c);
  // Ends a number or a word, as white space does.
  void end_word() { add(' '); }
  // Whether `text` can come next. What follows the end of the value does not matter.
  bool accepts(std::string_view text) const;

  int depth() const { return depth_; }
  bool in_string() const { return state_ == State::kInKey || state_ == State::kInString; }
  // How many characters at the start of `text` are inside the current string and change nothing.
  size_t skippable(std::string_view text) const;

 private:
  enum class State : uint8_t {
    kValue,
    kKey,
    kColon,
    kAfterValue,
    kInKey,
    kInString,
    kInNumber,
    kInWord,
  };

  Step add_to_string(char c);
  Step start_value(char c);
  Step close(char c);
  bool in_object() const { return (objects_ & 1) != 0; }

  State state_ = State::kValue;
  int depth_ = 0;
  uint64_t objects_ = 0;  // a bit for each open bracket, the innermost lowest: 1 for an object
  bool just_opened_ = false;
  bool escaped_ = false;
  std::string_view rest_of_word_;
};

}  // namespace pyext
