#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

class Context;

struct Option {
  std::string_view name;   // without its dashes
  char letter = 0;         // lldb needs a short form of every option
  std::string_view value;  // what help calls its value; empty for a flag
  std::string_view help;
  bool is_repeatable = false;
};

struct Arguments {
  std::map<std::string, std::string, std::less<>> options;  // those that were given
  std::map<std::string, std::vector<std::string>, std::less<>>
      repeated;  // each value of a repeatable one
  std::vector<std::string> operands;

  bool has(std::string_view option) const { return options.contains(option); }
  std::vector<std::string> values(std::string_view option) const {
    const auto found = repeated.find(option);
    return found == repeated.end() ? std::vector<std::string>() : found->second;
  }
  // The operands as one text.
  std::string expression() const;
  // The operands without their quotes.
  std::vector<std::string> words() const;
};

// A command that is the same in every debugger and in `pyext dump -x`.
struct Command {
  std::string_view name;
  std::string_view operands;  // as in the usage line, such as "[all]"
  std::string_view summary;   // one line
  std::string_view details;
  std::vector<Option> options;
  std::vector<std::string_view> keywords;  // the words that can be operands
  void (*run)(Context&, const Arguments&) = nullptr;
  bool only_after_pyext = false;  // its name is too common to take in a debugger
  bool changes_process = false;   // and so must not be cut short by Ctrl-C
  bool takes_source = false;      // all that follows its options is one operand, as it was typed

  // Its operands are free text, whose quotes matter.
  bool takes_expression() const { return !operands.empty() && keywords.empty(); }
};

// For a command that keeps a numbered list, such as its breakpoints.
inline constexpr Option kListOption{"list", 'l', "", "List them."};
inline constexpr Option kDeleteOption{"delete", 'd', "",
                                      "Delete those with these numbers, or all."};
// For a command that prints stacks.
inline constexpr Option kFoldOption{
    "fold", 'o', "PATTERN", "Fold the frames whose function, file or library has this.", true};
inline constexpr Option kKeepOption{"keep", 'k', "PATTERN",
                                    "Never fold such frames, and show their variables.", true};
// The operands. Throws an Error if one is no number.
std::vector<int> numbers_in(const Arguments& arguments);

// Throws an Error with the usage line.
Arguments parse_arguments(const Command& command, std::string_view line);

std::string usage(const Command& command);
std::string help_text(const Command& command);

// The options and keywords that `word` could become.
std::vector<std::string> complete(const Command& command, std::string_view word);

}  // namespace pyext
