#pragma once

#include <string>
#include <string_view>
#include <vector>

// Command lines of the POSIX shell.
namespace pyext::shell {

// As one word, in quotes if it needs them.
std::string quoted(std::string_view word);

struct Word {
  std::string value;     // without its quotes
  std::string spelling;  // as it stood in the line, so that what the shell would expand is kept

  static Word of(std::string_view value) { return {std::string(value), quoted(value)}; }
};

using Command = std::vector<Word>;

// The commands that &&, ; or a line break separate.
std::vector<Command> parse(std::string_view line);
std::string text_of(const Command& command);

}  // namespace pyext::shell
