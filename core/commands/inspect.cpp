#include "commands/inspect.h"

#include <utility>

#include "base/text.h"
#include "report/stack_json.h"
#include "report/stack_text.h"

namespace pyext {

void Inspector::inspect(Target& target) {
  if (!options_.commands.empty()) {
    run_commands(target);
    return;
  }
  Stop stop(target, binaries_);
  ProcessStacks stacks =
      stop.read_stacks({std::nullopt, detail_for(options_.full || options_.json)},
                       options_.locals ? std::optional(options_.length) : std::nullopt);
  if (options_.json) {
    for_json_.push_back(std::move(stacks));
    return;
  }
  if (std::exchange(printed_, true)) output_.write("\n");
  output_.write(stacks_as_text(stacks, {output_.style, options_.full, true}));
}

// All commands see one stop. Their output waits until the process runs again, since a pager that
// stops reading would otherwise keep it frozen.
void Inspector::run_commands(Target& target) {
  std::string text;
  Output held = output_;
  held.write = [&](std::string_view more) { text += more; };
  StandaloneContext context(target, binaries_, held);
  try {
    target.while_stopped([&] {
      for (std::string_view line : options_.commands) {
        std::string_view name = take_word(line);
        if (name == "pyext") name = take_word(line);
        run_command(context, name, line);
      }
    });
  } catch (const Error&) {
    output_.write(text);
    throw;
  }
  output_.write(text);
}

void Inspector::finish() {
  if (!for_json_.empty()) output_.write(stacks_as_json(for_json_));
}

}  // namespace pyext
