#include "inspect/diagnose/abort.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/exceptions.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

using Frames = std::span<const Frame>;

constexpr std::string_view kPersonality = "__gxx_personality_v0";

// The C++ runtime ends the program from one of these when an exception has no handler.
constexpr auto kThrowers = std::to_array<std::string_view>(
    {"__cxa_throw", "__cxa_rethrow", "__cxa_call_terminate", "__cxa_call_unexpected",
     "__clang_call_terminate", "std::rethrow_exception", kPersonality});

class AbortExplainer {
 public:
  AbortExplainer(Process& process, const ThreadStack& thread)
      : process_(process), thread_(thread), callers_(callers_of_abort(thread.frames)) {}

  std::optional<Finding> explain() {
    if (callers_.empty()) return std::nullopt;
    if (auto found = by_cxx_runtime()) return found;
    return by_c_library();
  }

 private:
  Finding finding(std::string kind, std::string message) const {
    return {std::move(kind), std::move(message), {thread_.tid}};
  }

  std::optional<Exception> exception_at(const Frame& frame) {
    Library* runtime = process_.libraries().at(frame.pc);
    return runtime ? current_exception(process_, *runtime, thread_.registers) : std::nullopt;
  }

  std::optional<Finding> by_cxx_runtime() {
    for (size_t i = 0; i < callers_.size(); ++i) {
      const Frame& frame = callers_[i];
      const std::string& function = frame.site->function;
      if (frame.python) continue;
      // The unwinder failed while it looked for a handler, which may well exist.
      if (function.starts_with("_Unwind_")) break;
      if (function == "__cxa_pure_virtual") return pure_virtual();
      if (function == "std::__glibcxx_assert_fail") return failed_check(callers_.subspan(i + 1));
      if (function == "std::terminate") return terminate(frame, callers_.subspan(i + 1));
      if (starts_with_any(function, kThrowers)) return uncaught(frame, function);
    }
    return std::nullopt;
  }

  // ", in f at file.cpp:3", for the innermost of the program's own native frames. Or nothing.
  static std::string in_own_code(Frames frames) {
    const Frame* own = responsible_frame(frames);
    return own ? ", in " + name_of_code(*own) : "";
  }

  // libstdc++ makes these checks under _GLIBCXX_ASSERTIONS, and keeps no copy of its message.
  Finding failed_check(Frames outer) const {
    const std::string function = outer.empty() || !is_standard_template(*outer[0].site)
                                     ? "the C++ library"
                                     : outer[0].site->function;
    return finding("failed_assert",
                   fmt::format("A failed assert: {} was misused{}.", function, in_own_code(outer)));
  }

  Finding pure_virtual() const {
    return finding("terminate",
                   "A pure virtual method was called, as on an object that is being made or has "
                   "been destroyed.");
  }

  Finding uncaught(const Frame& runtime, std::string_view thrower) {
    if (const auto exception = exception_at(runtime)) {
      Finding found =
          finding("uncaught_exception", "An uncaught C++ exception, " + exception->text());
      found.facts["type"] = exception->type.name;
      if (!exception->what.empty()) found.facts["what"] = exception->what;
      return found;
    }
    if (thrower.starts_with("__cxa_rethrow")) {
      return finding("terminate",
                     "`throw;` ended the program, and pyext finds no exception that it could have "
                     "thrown again.");
    }
    if (!thrower.starts_with("__cxa_throw") && !thrower.starts_with("std::rethrow_exception"))
      return unwinding_without_exception();
    return finding("uncaught_exception",
                   "An uncaught C++ exception, whose type pyext cannot read.");
  }

  Finding unwinding_without_exception() const {
    return finding("terminate",
                   "Unwinding met a noexcept function or a destructor, and pyext finds no C++ "
                   "exception. pthread_exit() and cancellation also unwind a thread, and Python "
                   "ends a daemon thread in that way at shutdown.");
  }

  // The runtime counts an exception as caught both in a catch block and as it gives up on it. Only
  // the caller of std::terminate tells the two apart.
  Finding terminate(const Frame& runtime, Frames outer) {
    const auto caller =
        std::ranges::find_if(outer, [](const Frame& f) { return !f.site->inlined; });
    const std::string function = caller == outer.end() ? "" : caller->site->function;
    if (function == "__cxa_pure_virtual") return pure_virtual();
    // For a C++ exception, the personality routine goes through __cxa_call_terminate.
    if (function.starts_with(kPersonality)) return unwinding_without_exception();
    if (starts_with_any(function, kThrowers)) return uncaught(runtime, function);

    const auto named = std::ranges::find_if(outer, [](const Frame& f) {
      return !f.site->inlined || !f.site->function.starts_with("std::");
    });
    std::string message = fmt::format(
        "std::terminate was called{}. A std::thread that was not joined does that, and so does "
        "unwinding out of a noexcept function or a destructor.",
        named == outer.end() ? "" : " by " + place_of(*named->site));
    const auto exception = exception_at(runtime);
    if (exception) message += " The thread was in a catch block, handling " + exception->text();
    Finding found = finding("terminate", message);
    if (exception && !exception->what.empty()) found.facts["what"] = exception->what;
    return found;
  }

  // The C library's last message stays in memory if the program survives. So it counts only if that
  // library itself called abort().
  std::optional<Finding> by_c_library() {
    const Library* caller = process_.libraries().at(callers_.front().pc);
    if (!caller || !caller->is_c_runtime()) return std::nullopt;
    const std::string text(trim(process_.c_runtime().abort_message()));
    if (text.empty()) return std::nullopt;
    if (contains(text, "Assertion `") || contains(text, "Assertion '"))
      return finding("failed_assert", "A failed assert: " + text);
    Finding found = finding("abort", "The C library gave up: " + text);
    if (const std::string place = in_own_code(callers_); !place.empty())
      found.evidence.push_back(fmt::format("It noticed that{}.", place.substr(1)));
    return found;
  }

  Process& process_;
  const ThreadStack& thread_;
  Frames callers_;
};

}  // namespace

// A handler of SIGABRT may call those again, so the outermost call counts.
Frames callers_of_abort(Frames frames) {
  for (const std::string_view function : {"abort", "raise", "gsignal", "kill"}) {
    const auto call = std::ranges::find_if(frames | std::views::reverse, [&](const Frame& frame) {
      return frame.site->glue == kRuntimeGlue && frame.site->function.ends_with(function);
    });
    if (call == frames.rend()) continue;
    return {call.base(), std::find_if(call.base(), frames.end(), [](const Frame& frame) {
              return frame.site->signal_trampoline;
            })};
  }
  return {};
}

std::optional<Finding> explain_abort(Process& process, const ThreadStack& thread) {
  return AbortExplainer(process, thread).explain();
}

}  // namespace pyext::diagnose
