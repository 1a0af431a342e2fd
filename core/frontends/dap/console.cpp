#include "frontends/dap/console.h"

#include <algorithm>

#include "frontends/commands/groups.h"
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

std::string ConsoleCommand::run(int frame, Execution& execution, Services& services) const {
  int tid = 0;
  if (name.empty() || execution.state() == Execution::State::kStopped) {
    execution.in_frame(
        frame, [&](Context& context, const Frame& /*frame*/) { tid = context.selected_thread(); });
  } else {
    tid = services.driver.threads().at(0).tid;
    services.driver.select_thread(tid);
  }
  if (name.empty()) return execution.run_debugger_command(line);
  std::string text;
  if (services.session.run(name, line, {[&](std::string_view more) { text += more; }}) ==
      control::Resume::kNo)
    return text;
  if (name == "py-eval") {
    const double seconds = evaluation_seconds(parse_arguments(find_command(name), line));
    const control::Evaluated result = execution.await_evaluation(tid, seconds);
    if (result.has_failed) throw Error(result.text);
    return text + printable_lines(result.text);
  }
  execution.follow_step(tid);
  return text;
}

}  // namespace pyext::dap
