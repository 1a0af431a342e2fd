#include <algorithm>

#include "frontends/cli/program.h"
#include "frontends/commands/table.h"
#include "platform/linux/procfs.h"
#include "support/text.h"

namespace pyext::cli {
namespace {

std::vector<const CLI::App*> public_commands(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); });
}

}  // namespace

void complete_words(const CLI::App& app, const std::vector<std::string>& words) {
  if (words.empty() || std::ranges::count(words.begin(), words.end() - 1, "--") > 0) return;
  const std::string& typed = words.back();
  const auto offer = [&](const std::string& word) {
    if (word.starts_with(typed)) write_line(word);
  };
  const CLI::App* chosen = &app;
  for (const CLI::App* command : public_commands(app)) {
    if (words.size() == 1) offer(command->get_name());
    if (words.size() > 1 && command->get_name() == words[0]) chosen = command;
  }
  if (typed.starts_with('-')) {
    for (const CLI::Option* option : chosen->get_options()) {
      for (const std::string& name : option->get_lnames()) offer("--" + name);
    }
  } else if (chosen->get_option_no_throw("PID")) {
    for (const int pid : procfs::process_ids()) {
      if (contains(procfs::name(pid, pid), "python")) offer(std::to_string(pid));
    }
  }
}

std::string command_reference(const CLI::App& app) {
  std::string text =
      "# Commands\n\n`pyext reference` prints this page from the tables of commands.\n\n## In a "
      "debugger\n\n"
      "Each is also `pyext NAME`. `pyext dump` and `pyext core` run those that only look, with "
      "`-x`.\n";
  const auto add = [&](const std::string& name, std::string_view help) {
    text += fmt::format("\n### `{}`\n\n```\n", name);
    for (const std::string_view line : split(trim(help), '\n'))
      text.append(line.substr(0, line.find_last_not_of(' ') + 1)).push_back('\n');
    text += "```\n";
  };
  for (const Command& command : command_table())
    add(fmt::format("{}{}", command.only_after_pyext ? "pyext " : "", command.name),
        help_text(command));
  text += "\n## In a shell\n";
  for (const CLI::App* command : public_commands(app)) {
    std::string help = command->get_description() + "\n\n";
    for (const CLI::Option* option : command->get_options()) {
      if (option != command->get_help_ptr())
        help += fmt::format("  {:<14} {}\n", option->get_name(), option->get_description());
    }
    add("pyext " + command->get_name(), fmt::format("{}\n\n{}", trim(help), command->get_footer()));
  }
  return text;
}

}  // namespace pyext::cli
