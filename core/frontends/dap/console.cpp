#include "frontends/dap/console.h"

#include <algorithm>

#include "frontends/commands/table.h"
#include "support/text.h"

namespace pyext::dap {

std::optional<ConsoleCommand> ConsoleCommand::parse(std::string_view text) {
  text = trim(text);
  std::string_view name = take_word(text);
  if (name == "-exec") return ConsoleCommand{"", std::string(trim(text))};
  const bool has_prefix = name == "pyext" && !trim(text).empty() &&
                          std::isalpha(static_cast<uint8_t>(trim(text)[0])) != 0;
  if (has_prefix) name = take_word(text);
  if (!has_prefix &&
      (!contains(name, "-") || std::ranges::count(command_table(), name, &Command::name) == 0))
    return std::nullopt;
  return ConsoleCommand{std::string(name), std::string(trim(text))};
}

}  // namespace pyext::dap
