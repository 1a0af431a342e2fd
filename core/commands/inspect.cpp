#include "commands/inspect.h"

#include <utility>

#include "base/text.h"
#include "report/stack_json.h"
#include "report/stack_text.h"

namespace pyext {

void Inspector::inspect(Target& target) {
  StandaloneContext context(target, binaries_, output_);
  for (std::string_view line : options_.commands) {
    std::string_view name = take_word(line);
    if (name == "pyext") name = take_word(line);
    run_command(context, name, line);
  }
  if (!options_.commands.empty()) return;

  ProcessStacks stacks =
      context.read_stacks({std::nullopt, detail_for(options_.full || options_.json)});
  if (options_.json) {
    for_json_.push_back(std::move(stacks));
    return;
  }
  if (std::exchange(printed_, true)) context.print("\n");
  context.print(stacks_as_text(stacks, {context.style(), options_.full, true}));
}

void Inspector::finish() {
  if (!for_json_.empty()) output_.write(stacks_as_json(for_json_));
}

}  // namespace pyext
