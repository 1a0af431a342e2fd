#include "packs/dynamic_linking/load_failure.h"

#include <algorithm>
#include <array>

#include "inspect/diagnose/ending.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/symbols/dependencies.h"
#include "inspect/symbols/loader.h"
#include "inspect/symbols/memory_search.h"
#include "packs/dynamic_linking/last_output.h"
#include "support/text.h"

namespace pyext::dynamic_linking {
namespace {

constexpr std::string_view kUndefined = ": undefined symbol: ";
constexpr std::string_view kNotFound = "' not found (required by ";
constexpr size_t kLongestLoaderMessage = 16 << 10;
constexpr size_t kMostMessages = 32;

constexpr int kStatusOfException = 1;
constexpr int kStatusOfLoader = 127;

// Removes all up to `mark` from `text`, and returns what stood before the mark.
std::string take_until(std::string_view& text, std::string_view mark) {
  const std::string before(text.substr(0, text.find(mark)));
  text.remove_prefix(std::min(text.size(), before.size() + mark.size()));
  return before;
}

// "LIBRARY: undefined symbol: NAME[, version V]", or
// "PROVIDER: version `V' not found (required by LIBRARY)".
LoadFailure parse_message(std::string_view text) {
  LoadFailure failure{.message = std::string(text)};
  if (contains(text, kUndefined)) {
    failure.library = take_until(text, kUndefined);
    failure.symbol = take_until(text, ", version ");
    failure.version = text;
  } else {
    failure.provider = take_until(text, ": version `");
    failure.version = take_until(text, kNotFound);
    failure.library = text.substr(0, text.rfind(')'));
  }
  return failure;
}

// The loader's struct dl_exception points to the error's text, which the library's name follows.
std::optional<LoadFailure> failure_at_binding(Process& process, const ThreadStack& thread) {
  constexpr size_t kWordsOfLoader = 1024;
  if (thread.frames.empty() || !base_name(thread.frames.front().site->module).starts_with("ld-"))
    return std::nullopt;
  Memory& memory = process.memory();
  const std::string_view start = kUndefined.substr(2);
  const AddressRange stack{thread.frames.front().sp, thread.frames.back().sp};
  for (const Address word : memory.words(stack, kWordsOfLoader)) {
    if (!memory.try_read<std::array<char, 32>>(word) || process.libraries().at(word) ||
        memory.read_string(word, start.size()) != start)
      continue;
    const std::string error = memory.read_string(word, kLongestLoaderMessage);
    const std::string library = memory.read_string(word + error.size() + 1, kLongestLoaderMessage);
    if (open_library(process, library)) return parse_message(fmt::format("{}: {}", library, error));
  }
  return std::nullopt;
}

// The whole messages in `ranges`. A block that has been freed has lost its first bytes, and so
// does not start with the path of a library.
std::vector<LoadFailure> messages_in(Process& process, std::span<const AddressRange> ranges) {
  std::vector<Address> places;
  for (const AddressRange& range : ranges) {
    for (const std::string_view mark : {kUndefined, kNotFound})
      std::ranges::copy(find_text(process, range, mark, kMostMessages), std::back_inserter(places));
  }
  std::vector<LoadFailure> failures;
  for (const Address place : std::span(places).first(std::min(places.size(), kMostMessages))) {
    const AddressRange line = line_around(process.memory(), place, kLongestLoaderMessage);
    if (process.memory().try_read<char>(line.end) != '\0') continue;
    LoadFailure failure = parse_message(read_text(process.memory(), line));
    if (std::ranges::count(failures, failure.message, &LoadFailure::message) == 0 &&
        open_library(process, failure.symbol.empty() ? failure.provider : failure.library))
      failures.push_back(std::move(failure));
  }
  return failures;
}

// From 2.34, glibc has a variable that is null unless the thread's last call of the loader failed.
bool may_have_pending_error(Process& process, const ThreadStack& thread) {
  Library* libc = process.libraries().named("libc.so");
  const auto variable = libc && libc->binary()
                            ? libc->binary()->find_exported("__libc_dlerror_result")
                            : std::nullopt;
  if (!variable) return true;
  const Address block = ThreadLocals(process, *libc).block(thread.registers).start;
  return !block || process.memory().try_read<Address>(block + variable->value) != Address();
}

std::optional<LoadFailure> failure_of_exception(Stop& stop, const ProcessStacks& stacks,
                                                const ThreadStack& thread) {
  // After an exception main() returns, or a forked worker calls _exit(). sys.exit() calls exit().
  if (stacks.python_version.empty() ||
      (diagnose::native_frame(thread, "exit") && !diagnose::ending_frames(stacks).empty()))
    return std::nullopt;
  Process& process = stop.process();
  const LastOutput output(stop, stacks);
  const bool was_printed = output.may_have(kUndefined) || output.may_have(kNotFound);
  if (!was_printed && !may_have_pending_error(process, thread)) return std::nullopt;
  // dlerror() keeps its message until the next call of the loader. After that, only Python's
  // copies are left, which are too dear to look for at every exit.
  const std::vector<LoadFailure> pending = messages_in(process, output.malloc_heap());
  std::vector<LoadFailure> failures = pending;
  if (was_printed)
    std::ranges::move(messages_in(process, output.other_heaps()), std::back_inserter(failures));
  for (const LoadFailure& failure : failures) {
    // A package may raise an exception of its own instead, which names only the library.
    if (output.ends_with(failure.message) || output.ends_with(": " + failure.library))
      return failure;
  }
  for (LoadFailure failure : pending) {
    failure.is_guess = true;
    if (output.has_shown_exception(failure.message)) return failure;
  }
  return std::nullopt;
}

}  // namespace

std::optional<LoadFailure> fatal_load_failure(Stop& stop, const ProcessStacks& stacks) {
  const ThreadStack* thread = diagnose::ending_thread(stacks);
  if (!stacks.death || !thread) return std::nullopt;
  if (stacks.death->status == kStatusOfLoader) return failure_at_binding(stop.process(), *thread);
  if (stacks.death->status == kStatusOfException)
    return failure_of_exception(stop, stacks, *thread);
  return std::nullopt;
}

}  // namespace pyext::dynamic_linking
