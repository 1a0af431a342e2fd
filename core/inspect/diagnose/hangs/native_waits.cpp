#include "inspect/diagnose/hangs/native_waits.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ranges>

#include "platform/runtime/glibc.h"
#include "platform/runtime/glibc_heap.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

using Frames = std::span<const Frame>;

constexpr std::string_view kGuardFunction = "__cxa_guard_acquire";
constexpr std::string_view kInitializationRemedy =
    "Do not wait for an initialization while holding what it needs. If that is the GIL, release it "
    "first, and take it again inside the initializer.";

// Without names, a call of an initializer is taken to follow the check of its guard closely.
bool is_same_function(const Frame& one, const Frame& other) {
  constexpr int64_t kNearby = 256;
  return !other.python && one.site->module == other.site->module &&
         one.site->symbol == other.site->symbol &&
         (!one.site->symbol.empty() || std::abs(one.pc - other.pc) < kNearby);
}

bool is_once_function(const Frame& frame) {
  const std::string& name = frame.site->function;
  return !frame.python && !contains(name, "FnOnce") &&
         (contains(name, "_once") || contains(name, "Once"));
}

// The function of the C library that was called, without the marks of an internal name.
std::string called_function(Frames frames) {
  const Frames inner = c_library_frames(frames);
  std::string_view name = inner.empty() ? std::string_view() : inner.back().site->function;
  for (const std::string_view mark : {"__GI_", "__libc_", "_IO_", "__"}) {
    if (name.starts_with(mark)) name.remove_prefix(mark.size());
  }
  return std::string(name);
}

class NativeWaitReader {
 public:
  NativeWaitReader(Process& process, const Threads& threads, const ThreadStack& thread,
                   const FutexWait& futex)
      : process_(process),
        threads_(threads),
        thread_(thread),
        futex_(futex),
        inner_(inner_native_frames(thread)) {}

  std::optional<Wait> read() {
    if (const Frame* function = guarded_function(thread_)) return static_variable(*function);
    if (!futex_.is_private && !calls("pthread_mutex_lock")) {
      const ThreadStack* joined = threads_.joined_through(futex_.word);
      return joined ? std::optional(Wait::for_join(joined->tid)) : std::nullopt;
    }
    if (calls("pthread_mutex_lock")) return mutex();
    if (auto wait = once()) return wait;
    return c_library_lock();
  }

 private:
  bool calls(std::string_view function) const {
    return std::ranges::any_of(c_library_frames(inner_), [&](const Frame& frame) {
      return frame.site->function.ends_with(function);
    });
  }

  std::optional<Wait> mutex() {
    const auto owner = process_.c_runtime().mutex_owner(futex_.word);
    const Library* home = process_.libraries().at(futex_.word);
    const bool is_loaders = home && home->is_c_runtime() && home->name().starts_with("ld-");
    Wait wait = threads_.wait_for_id(
        is_loaders ? "the dynamic loader's lock" : "the mutex at " + hex(futex_.word),
        owner.value_or(0));
    // A thread of another process may hold a shared one.
    if (!owner || (!futex_.is_private && wait.owners.empty())) return std::nullopt;
    if (is_loaders)
      wait.remedy =
          "The loader holds its lock while it runs static initializers and the callbacks of "
          "dl_iterate_phdr, so those must not wait for other threads or for the GIL.";
    return wait;
  }

  // The frame of the function whose static variable the thread waits for; null if it does not.
  static const Frame* guarded_function(const ThreadStack& thread) {
    const Frames inner = inner_native_frames(thread);
    const auto guard = std::ranges::find_if(
        inner, [](const Frame& frame) { return frame.site->function == kGuardFunction; });
    return guard == inner.end() || guard + 1 == inner.end() ? nullptr : &*(guard + 1);
  }

  // Neither a guard nor a once flag records who has begun the initialization.
  template <class IsInitializing>
  Wait initialization(std::string thing, IsInitializing is_initializing) const {
    Wait wait{.thing = std::move(thing),
              .kind = Wait::Kind::kInitialization,
              .remedy = kInitializationRemedy};
    for (const ThreadStack& other : threads_.all()) {
      if (is_initializing(other)) wait.owners.push_back(other.tid);
    }
    wait.is_inferred = !wait.owners.empty();
    if (wait.is_inferred) wait.releaser = Wait::Releaser::kOwners;
    return wait;
  }

  Wait static_variable(const Frame& function) const {
    return initialization("the static variable in " + place_of(*function.site),
                          [&](const ThreadStack& other) {
                            const Frame* waiting = guarded_function(other);
                            return std::ranges::any_of(other.frames, [&](const Frame& frame) {
                              return &frame != waiting && is_same_function(function, frame);
                            });
                          });
  }

  // The function that calls the initializer keeps the flag's address, to reset it after an
  // exception. In a stripped C library it has no name.
  bool runs_once_function(const ThreadStack& other) const {
    constexpr uint64_t kSavedByCallee = 8 * kWord;
    constexpr size_t kMostWords = 128;
    const Frames frames = other.frames;
    const auto futex = futex_wait(process_, other, true);
    const bool waits_too = futex && futex->word == futex_.word;
    for (size_t i = c_library_frames(frames).size(); i + 1 < frames.size(); ++i) {
      const bool in_c_library = frames[i].site->glue == kRuntimeGlue;
      const bool may_be = in_c_library
                              ? is_once_function(frames[i]) || frames[i].site->function.empty()
                              : is_once_function(frames[i]) && !waits_too;
      if (!may_be || frames[i + 1].sp <= frames[i].sp) continue;
      const AddressRange own{frames[i].sp - (in_c_library ? 0 : kSavedByCallee), frames[i + 1].sp};
      if (std::ranges::count(process_.memory().words(own, kMostWords), futex_.word) > 0)
        return true;
    }
    return false;
  }

  std::optional<Wait> once() const {
    constexpr size_t kWaitHelpers = 3;  // frames between such a function and the C library
    const bool is_named = std::ranges::any_of(
        inner_ | std::views::take(c_library_frames(inner_).size() + kWaitHelpers),
        is_once_function);
    const bool may_be = called_function(inner_).empty() && glibc::is_once_running(futex_.expected);
    if (!is_named && !(may_be && futex_.is_plain)) return std::nullopt;
    const Frame* caller = library_frame(thread_);
    Wait wait = initialization("the call_once" + (caller ? " in " + place_of(*caller->site) : ""),
                               [&](const ThreadStack& other) { return runs_once_function(other); });
    return calls("once_slow") || wait.is_inferred ? std::optional(std::move(wait)) : std::nullopt;
  }

  std::optional<Wait> c_library_lock() const {
    const std::string function = called_function(inner_);
    if (!futex_.is_plain || futex_.expected != glibc::kContendedLock ||
        c_library_frames(inner_).size() < 2)
      return std::nullopt;
    const std::string where = function.empty() ? "" : " in " + function;
    if (const ThreadStack* owner =
            threads_.with_pthread(process_.c_runtime().stream_lock_owner(futex_.word)))
      return Wait::for_owner("the lock of a C stream" + where, owner->tid);
    Wait wait{"a lock of the C library" + where};
    // These locks record no owner. But a handler that has interrupted such a function is a likely
    // one.
    const Frames frames = thread_.frames;
    const auto handler = std::ranges::find_if(
        frames, [](const Frame& frame) { return frame.site->signal_trampoline; });
    const std::string interrupted =
        handler == frames.end() ? "" : called_function({handler + 1, frames.end()});
    if (interrupted.empty() ||
        (interrupted != function &&
         !(glibc::is_allocator_function(function) && glibc::is_allocator_function(interrupted))))
      return wait;
    wait = Wait::for_owner(std::move(wait.thing), thread_.tid);
    wait.is_inferred = true;
    wait.remedy = "A signal handler may call only the functions that signal-safety(7) lists.";
    return wait;
  }

  Process& process_;
  const Threads& threads_;
  const ThreadStack& thread_;
  const FutexWait& futex_;
  Frames inner_;
};

}  // namespace

std::optional<Wait> native_wait(Process& process, const Threads& threads, const ThreadStack& thread,
                                const FutexWait& futex) {
  return NativeWaitReader(process, threads, thread, futex).read();
}

}  // namespace pyext::diagnose
