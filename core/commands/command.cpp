#include "commands/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace pyext {
namespace {

std::string spelling(const Option& option) {
  return fmt::format("--{}{}{}", option.name, option.value.empty() ? "" : " ", option.value);
}

}  // namespace

const Command& find_command(std::string_view name) {
  const auto table = command_table();
  const auto found = std::ranges::find(table, name, &Command::name);
  if (found != table.end()) return *found;
  std::vector<std::string> names;
  for (const Command& command : table) names.emplace_back(command.name);
  throw Error("there is no command \"{}\". The commands are {}.", name, list_of(names));
}

Arguments parse_arguments(const Command& command, std::string_view line) {
  Arguments arguments;
  CLI::App parser;
  parser.set_help_flag();
  parser.add_flag_callback("-h,--help", [&] { arguments.options["help"]; });
  for (const Option& option : command.options) {
    const std::string name(option.name);
    const std::string forms = fmt::format("-{},--{}", option.letter, name);
    parser.add_flag_callback(forms, [&, name] { arguments.options[name]; });
  }
  parser.add_option("operands", arguments.operands);
  const auto refuse = [&](std::string_view why) {
    return Error("{}. Usage: {}", why, usage(command));
  };
  try {
    parser.parse(std::string(line));
  } catch (const CLI::ExtrasError&) {
    throw refuse(fmt::format("{} has no option {}", command.name, parser.remaining().at(0)));
  } catch (const CLI::Error& error) {
    throw refuse(error.what());
  }
  for (const std::string& operand : arguments.operands) {
    if (std::ranges::count(command.keywords, operand) == 0) {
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
