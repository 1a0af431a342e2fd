#include "support/shell.h"

#include <algorithm>
#include <cctype>

namespace pyext::shell {
namespace {

bool is_one_of(std::string_view letters, char c) {
  return letters.find(c) != std::string_view::npos;
}

Word take_shell_word(std::string_view& line) {
  Word word;
  char quote = 0;
  size_t at = 0;
  for (; at < line.size(); ++at) {
    const char c = line[at];
    if (!quote && (is_one_of(" \t\r\n;", c) || line.substr(at).starts_with("&&"))) break;
    if (c == '\\' && quote != '\'' && at + 1 < line.size() &&
        (!quote || is_one_of("\"\\$`", line[at + 1]))) {
      if (line[++at] != '\n') word.value += line[at];
    } else if (quote ? c == quote : is_one_of("'\"`", c)) {
      quote = quote ? '\0' : c;
    } else {
      word.value += c;
    }
  }
  word.spelling = line.substr(0, at);
  line.remove_prefix(at);
  return word;
}

}  // namespace

std::string quoted(std::string_view word) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || is_one_of("_-+=/.,:@%", c);
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? "'\\''" : std::string(1, c);
  return text + "'";
}

std::vector<Command> parse(std::string_view line) {
  std::vector<Command> commands(1);
  while (!line.empty()) {
    if (line.starts_with("&&") || is_one_of(";\n", line[0])) {
      commands.emplace_back();
      line.remove_prefix(line[0] == '&' ? 2 : 1);
    } else if (is_one_of(" \t\r", line[0])) {
      line.remove_prefix(1);
    } else {
      commands.back().push_back(take_shell_word(line));
    }
  }
  std::erase_if(commands, [](const Command& command) { return command.empty(); });
  return commands;
}

std::string text_of(const Command& command) {
  std::string text;
  for (const Word& word : command) text.append(text.empty() ? "" : " ").append(word.spelling);
  return text;
}

}  // namespace pyext::shell
