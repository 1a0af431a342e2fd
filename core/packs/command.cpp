#include "packs/command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace pyext {
namespace {

std::string spelling(const Option& option) {
  return fmt::format("--{}{}{}", option.name, option.value.empty() ? "" : " ", option.value);
}

// Splits at spaces outside brackets and quotes, and keeps the quotes.
std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  while (!(line = trim(line)).empty()) {
    size_t end = 0;
    while (end < line.size() && line[end] != ' ' && line[end] != '\t') {
      const bool opens = contains("[(\"'", line.substr(end, 1));
      end += std::max<size_t>(opens ? bracketed_length(line.substr(end)) : 0, 1);
    }
    words.emplace_back(line.substr(0, end));
    line.remove_prefix(end);
  }
  return words;
}

// Removes all but the options at its start from `line`, and returns that.
std::string_view take_source(const Command& command, std::string_view& line) {
  std::string_view source = trim(line);
  while (true) {
    std::string_view rest = source;
    const std::string_view word = take_word(rest);
    const auto option = std::ranges::find_if(command.options, [&](const Option& each) {
      return word.substr(0, word.find('=')) == fmt::format("--{}", each.name);
    });
    if (option == command.options.end() && word != "--help") break;
    if (word != "--help" && !option->value.empty() && !contains(word, "=")) take_word(rest);
    source = trim(rest);
  }
  line = trim(line);
  line.remove_suffix(source.size());
  return source;
}

}  // namespace

std::string Arguments::expression() const {
  return fmt::format("{}", fmt::join(operands, " "));
}

std::vector<std::string> Arguments::words() const {
  std::vector<std::string> bare;
  bare.reserve(operands.size());
  for (const std::string& operand : operands)
    bare.emplace_back(unquoted(operand).value_or(operand));
  return bare;
}

std::vector<int> numbers_in(const Arguments& arguments) {
  std::vector<int> numbers;
  for (const std::string& word : arguments.operands) {
    const auto number = parse_unsigned(word);
    if (!number || *number > INT32_MAX)
      throw Error("\"{}\" is no number. {} shows the numbers.", word,
                  arguments.has("history") ? "--history" : "--list");
    numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

Arguments parse_arguments(const Command& command, std::string_view line) {
  Arguments arguments;
  const std::string_view source = command.takes_source ? take_source(command, line) : "";
  std::vector<std::string> words = words_of(line);
  // What follows "if" is a condition. The parser would look for options in it, and split "[a, b]".
  const std::vector<std::string> condition(std::ranges::find(words, "if"), words.end());
  words.resize(words.size() - condition.size());
  CLI::App parser;
  parser.set_help_flag();
  for (const char* spelt : {"-h", "-help"}) std::ranges::replace(words, spelt, "--help");
  parser.add_flag_callback("--help", [&] { arguments.options["help"]; });
  for (const Option& option : command.options) {
    const std::string name(option.name);
    // gdb's own commands take long options with one dash.
    std::ranges::replace(words, "-" + name, "--" + name);
    const auto store = [&, name](const std::string& value) {
      arguments.options[name] = unquoted(value).value_or(value);
      arguments.repeated[name].push_back(arguments.options[name]);
    };
    if (option.value.empty()) {
      parser.add_flag_callback("--" + name, [store] { store(""); });
    } else {
      parser.add_option_function<std::string>("--" + name, store)
          ->trigger_on_parse(option.is_repeatable);
    }
  }
  parser.add_option("operands", arguments.operands);
  const auto refuse = [&](std::string_view why) {
    return Error("{}. Usage: {}", why, usage(command));
  };
  try {
    std::vector<std::string> last_first(words.rbegin(), words.rend());
    parser.parse(last_first);
  } catch (const CLI::ExtrasError&) {
    // The parser reports "-xyz" as "-x", or as "-yz" if it knows -x.
    const std::string extra = parser.remaining().at(0);
    const auto typed = std::ranges::find_if(
        words, [&](const std::string& word) { return word.starts_with(extra); });
    throw refuse(
        fmt::format("{} has no option {}", command.name, typed == words.end() ? extra : *typed));
  } catch (const CLI::ArgumentMismatch&) {
    throw refuse(fmt::format("{} needs a value", words.back()));
  } catch (const CLI::Error& error) {
    throw refuse(error.what());
  }
  arguments.operands.insert(arguments.operands.end(), condition.begin(), condition.end());
  if (!source.empty()) arguments.operands.emplace_back(source);
  for (const std::string& operand : arguments.operands) {
    if (!command.takes_expression() && std::ranges::count(command.keywords, operand) == 0) {
      throw refuse(fmt::format("{} does not take \"{}\"", command.name, operand));
    }
  }
  return arguments;
}

std::string usage(const Command& command) {
  std::string text = fmt::format("{}{}", command.only_after_pyext ? "pyext " : "", command.name);
  if (!command.operands.empty()) text += fmt::format(" {}", command.operands);
  for (const Option& option : command.options) text += fmt::format(" [{}]", spelling(option));
  return text;
}

std::string help_text(const Command& command) {
  std::string text = fmt::format("{}\nUsage: {}\n", command.summary, usage(command));
  if (!command.details.empty()) text += fmt::format("\n{}\n", command.details);
  if (!command.options.empty()) text += "\n";
  for (const Option& option : command.options) {
    text += fmt::format("  {:<14} {}\n", spelling(option), option.help);
  }
  return text;
}

std::vector<std::string> complete(const Command& command, std::string_view word) {
  std::vector<std::string> words(command.keywords.begin(), command.keywords.end());
  for (const Option& option : command.options) words.push_back(fmt::format("--{}", option.name));
  std::erase_if(words, [&](const std::string& candidate) { return !candidate.starts_with(word); });
  return words;
}

}  // namespace pyext
