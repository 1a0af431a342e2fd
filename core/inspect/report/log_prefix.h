#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// The start of a log line without what changes from one line of a writer to the next: each time of
// day becomes one mark, and each run of white space one space. So "12:00:01.5 [rank0]  {" and
// "12:00:02.25 [rank0] }" both start with the key of the prefix "12:00:01.5 [rank0] ".
class LogPrefix {
 public:
  static constexpr size_t kLongest = 256;

  explicit LogPrefix(std::string_view line);

  const std::string& key() const { return key_; }
  // How many characters of the line make the first `count` of the key. Of a run of white space at
  // the end, only the first character counts.
  size_t length_of(size_t count) const { return count == 0 ? 0 : ends_[count - 1]; }

 private:
  std::string key_;
  std::vector<size_t> ends_;
};

// Removes the codes that colour a terminal's text or move its cursor.
std::string without_terminal_codes(std::string_view text);

}  // namespace pyext
