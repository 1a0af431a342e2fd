#include <fmt/ranges.h>

#include <algorithm>

#include "control/throw_watches.h"
#include "frontends/commands/groups.h"
#include "packs/context.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext {
namespace {

void list_watches(Context& context) {
  std::string text;
  for (const control::LoadWatch& watch : context.controller().load_watches().all()) {
    const std::string does =
        watch.locations.empty() ? "stops" : fmt::format("breaks at {}", list_of(watch.locations));
    text += Style::plain(fmt::format("{:<3} {}: {}{}; matched {}", watch.number, watch.pattern,
                                     does, watch.once ? ", once" : "",
                                     count_of(static_cast<uint64_t>(watch.hits), "time"))) +
            "\n";
  }
  context.print(text.empty() ? "No library is awaited. Give one, as in `break-on-load torch._C`.\n"
                             : text);
}

void break_on_load(Context& context, const Arguments& arguments) {
  control::Controller& controller = context.controller();
  if (arguments.has("delete")) {
    for (const int number : numbers_in(arguments)) controller.load_watches().remove(number);
    if (arguments.operands.empty()) controller.load_watches().clear();
    controller.arm(context.host());
  } else if (arguments.has("list") || arguments.operands.empty()) {
    list_watches(context);
  } else {
    const std::vector<std::string> words = arguments.words();
    if (std::ranges::count(words, "if") > 0)
      throw Error("put a condition in quotes with its location, as in \"work if n == 3\".");
    context.print(controller.watch_load({.pattern = words[0],
                                         .locations = {words.begin() + 1, words.end()},
                                         .once = arguments.has("once")},
                                        context.host()));
  }
}

void break_on_throw(Context& context, const Arguments& arguments) {
  control::Patterns& patterns = context.controller().watches<control::ThrowWatches>().patterns();
  if (arguments.has("delete")) {
    patterns.remove(numbers_in(arguments));
  } else if (arguments.has("list")) {
    context.print(patterns.list());
  } else {
    const std::string pattern = fmt::format("{}", fmt::join(arguments.words(), " "));
    const std::string which =
        pattern.empty() ? "but for the harmless ones" : "whose type or message has " + pattern;
    context.print(Style::plain(fmt::format(
                      "break-on-throw {}: will stop at each C++ exception or Rust panic {}.",
                      patterns.add(pattern), which)) +
                  "\n");
  }
  context.controller().arm(context.host());
}

void break_why(Context& context, const Arguments& arguments) {
  control::Host& host = context.host();
  std::vector<Breakpoint> known = host.debugger().breakpoints();
  std::erase_if(known, [](const Breakpoint& each) { return each.location.empty(); });
  std::vector<Breakpoint> asked;
  for (const std::string& word : arguments.words()) {
    const auto number = parse_unsigned(word);
    const auto found = std::ranges::find(known, number.value_or(0), &Breakpoint::number);
    if (number && found == known.end())
      throw Error("there is no breakpoint {} at a function or line.", word);
    asked.push_back(number ? *found : Breakpoint{0, word});
  }
  if (asked.empty() && known.empty()) {
    context.print("There are no breakpoints. Give a location, as in `break-why kernels.cpp:14`.\n");
    return;
  }
  if (!host.has_process() && !context.controller().has_run()) {
    throw Error("the program has not run, so nothing is loaded. Run it first.");
  }
  const std::string report =
      context.controller().explain(asked.empty() ? known : asked, !asked.empty(), host);
  context.print(report.empty()
                    ? "Every breakpoint is bound, and its source is no newer than its library.\n"
                    : report);
}

void read_symbols(Context& context, const Arguments& arguments) {
  control::Host& host = context.host();
  if (arguments.has("lazy")) {
    context.controller().defer_symbols(host);
    return;
  }
  control::LazySymbols* lazy = context.controller().lazy_symbols();
  if (arguments.has("stack") || arguments.has("threads")) {
    if (!lazy || !host.has_process()) return;
    // The debugger runs this before its own commands, which an error here would cancel.
    std::vector<std::string> notes;
    best_effort("read the symbols that the stack needs", notes,
                [&] { lazy->for_stacks(host, arguments.has("threads")); });
    for (const std::string& note : notes) context.print(context.style().warning(note) + "\n");
    return;
  }
  if (!lazy)
    throw Error("the debugger chooses which symbols it reads. pyext does so under `pyext gdb`.");
  size_t count = arguments.operands.empty() ? lazy->for_all(host) : 0;
  for (const std::string& name : arguments.words()) count += lazy->for_name(name, host);
  context.print(fmt::format("Read the symbols of {} more {}.\n", count,
                            count == 1 ? "library" : "libraries"));
}

}  // namespace

std::vector<Command> breakpoint_commands() {
  return {
      {.name = "break-on-load",
       .operands = "[PATTERN [LOCATION…]]",
       .summary =
           "Stop as a library loads, before its initializers, or set breakpoints in it then.",
       .details =
           "PATTERN is a library's name (libtorch_cpu), a glob, or a Python module (torch._C).\n"
           "Each LOCATION is FUNCTION or FILE:LINE. With any, the program runs on.",
       .options = {{"once", 'o', "", "Delete it after its first match."},
                   kListOption,
                   kDeleteOption},
       .run = break_on_load},
      {.name = "break-why",
       .operands = "[NUMBER|LOCATION…]",
       .summary = "Say why breakpoints do not bind, and what mends that.",
       .details = "It also runs when the program exits with a breakpoint that never bound.",
       .run = break_why},
      {.name = "break-on-throw",
       .operands = "[PATTERN]",
       .summary = "Stop at a C++ exception or a Rust panic whose type or message matches.",
       .details = "PATTERN is a part of either, in which * and ? are wild, or a base class such as "
                  "c10::Error.",
       .options = {kListOption, kDeleteOption},
       .run = break_on_throw},
      {.name = "symbols",
       .operands = "[NAME…]",
       .summary = "Under `pyext gdb`, read the symbols of more libraries, or of all.",
       .details = "NAME is a library, or a function, variable or source file in one.",
       .options = {{"lazy", 'l', "", "From now on, read only what is needed, as `pyext gdb` does."},
                   {"stack", 's', "", "Silently read what the selected thread's stack needs."},
                   {"threads", 't', "", "The same for all threads."}},
       .run = read_symbols,
       .only_after_pyext = true},
  };
}

}  // namespace pyext
