// greenlet, and gevent, which is built on it.

#include "packs/pack.h"

#include <algorithm>
#include <unordered_map>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/tracked_objects.h"
#include "inspect/stack/capture.h"
#include "packs/greenlet/greenlets.h"
#include "support/best_effort.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::greenlet {
namespace {

constexpr size_t kMostObjectsSearched = 2'000'000;

Library* greenlet_library(Process& process) {
  return process.libraries().named("_greenlet.");
}

// The frame that called the running greenlet's function. The end of `frames` for a main greenlet.
std::vector<NativeFrame>::iterator start_of_greenlet(Process& process,
                                                     std::vector<NativeFrame>& frames) {
  Library* library = greenlet_library(process);
  Binary* binary = library ? library->binary() : nullptr;
  return std::ranges::find_if(frames, [&](const NativeFrame& frame) {
    if (!binary || !library->range().contains(frame.pc) || frame.interrupted) return false;
    const uint64_t address = library->link_address(frame.instruction());
    return contains(binary->functions_at({&address, 1}).front().name, "inner_bootstrap");
  });
}

// A greenlet runs on its thread's stack, on top of the place where it was first switched to. What
// lies beyond that place belongs to other greenlets, or is left over from them.
void cut_at_start_of_greenlet(Process& process, Capture& capture) {
  for (CapturedThread& thread : capture.threads) {
    std::vector<NativeFrame>& frames = thread.native.frames;
    const auto start = start_of_greenlet(process, frames);
    // Just before and after its function runs, the thread may have another greenlet's frames.
    const auto lies_beyond = [&](const PythonStack& stack) {
      return !stack.chain.frames.empty() && stack.chain.frames.back().marker > start->sp;
    };
    if (start == frames.end() || std::ranges::any_of(thread.python, lies_beyond)) continue;
    frames.erase(start + 1, frames.end());
    thread.native.why_cut.clear();
  }
}

// Each thread's stack grows down from its outermost frame. Null if the place is in none.
CapturedThread* thread_at(Capture& capture, Address place) {
  constexpr int64_t kFarthest = int64_t{1} << 20;
  CapturedThread* nearest = nullptr;
  int64_t least = kFarthest;
  for (CapturedThread& thread : capture.threads) {
    if (thread.python.empty() || thread.native.frames.empty()) continue;
    // The unwinder may have stopped early, on what another greenlet left there.
    const int64_t below = thread.native.frames.front().sp - place;
    const int64_t above = place - thread.native.frames.back().sp;
    const int64_t distance = std::max({below, above, int64_t{0}});
    if (distance >= least) continue;
    least = distance;
    nearest = &thread;
  }
  return nearest;
}

class GreenletReader final : public ValueReader {
 public:
  explicit GreenletReader(Values& values) : values_(values) {}

  void annotate(Conventions& conventions) override {
    conventions.inspectors.emplace_back(
        [this](Capture& capture) { cut_at_start_of_greenlet(values_.process(), capture); });
  }

  std::vector<SuspendedFrames> suspended_stacks(Capture& capture) override {
    if (!values_.has_python() || !is_in_use()) return {};
    cpython::FrameReader reader(values_.types().python());
    std::vector<SuspendedFrames> stacks;
    size_t unreadable = 0;
    for (const cpython::Object object : find_greenlets(capture)) {
      check_interrupt();
      try {
        add(object, reader, capture, stacks);
      } catch (const ReadError& error) {
        log::failure("read a greenlet", error);
        ++unreadable;
      }
    }
    if (unreadable > 0)
      capture.notes.push_back(
          fmt::format("pyext could not read {}.", count_of(unreadable, "greenlet")));
    return stacks;
  }

 private:
  // Many programs only import it, and are spared the search.
  bool is_in_use() {
    Library* library = greenlet_library(values_.process());
    const auto count = library ? library->find("_ZL22G_TOTAL_MAIN_GREENLETS") : std::nullopt;
    return !count || values_.memory().try_read<int64_t>(*count) != 0;
  }

  // Nothing lists the greenlets, so this searches all objects that the collector tracks.
  std::vector<cpython::Object> find_greenlets(Capture& capture) {
    std::vector<cpython::Object> found;
    const cpython::Python& python = values_.types().python();
    const auto thread = std::ranges::find_if(
        capture.threads, [](const CapturedThread& each) { return !each.python.empty(); });
    if (thread == capture.threads.end()) return found;
    best_effort("list all greenlets", capture.notes, [&] {
      const auto interpreter =
          python.read(thread->python.back().state, python.layout.thread.interpreter);
      const cpython::Object module = cpython::find_module(python, interpreter, "greenlet");
      const cpython::Object version =
          module ? values_.types().own_attribute(module, "__version__") : cpython::Object();
      if (!version) return;
      if (!cpython::read_str(python, version).starts_with("3."))
        throw Error("it knows only greenlet 3");
      if (!cpython::can_list_tracked_objects(python))
        throw Error("that needs Python 3.8 or later, in a build with a GIL");
      const auto visit = [&](cpython::Object object) {
        if (is_greenlet_type(cpython::type_of(python, object))) found.push_back(object);
      };
      if (!cpython::visit_tracked_objects(python, interpreter, kMostObjectsSearched, visit))
        throw Error("it searches at most {} objects", with_commas(kMostObjectsSearched));
    });
    return found;
  }

  bool is_greenlet_type(cpython::Object type) {
    constexpr int kMostBases = 256;
    const auto [known, is_new] = is_greenlet_.try_emplace(type);
    const cpython::Python& python = values_.types().python();
    for (int i = 0; is_new && type && i < kMostBases; ++i) {
      if (cpython::name_of_type(python, type) == "greenlet.greenlet") return known->second = true;
      type = python.read(type, python.layout.type.base);
    }
    return known->second;
  }

  void add(cpython::Object object, cpython::FrameReader& reader, Capture& capture,
           std::vector<SuspendedFrames>& stacks) {
    const cpython::Python& python = values_.types().python();
    const std::optional<Greenlet> greenlet = read_greenlet(python, object);
    if (!greenlet) return;
    CapturedThread* thread = thread_at(capture, greenlet->in_stack);
    std::string name = name_of(values_.types(), *greenlet);
    if (!greenlet->top_frame) {
      if (thread && !greenlet->is_main) name_if_running(*greenlet, name, *thread);
      return;
    }
    SuspendedFrames& stack =
        stacks.emplace_back(SuspendedFrames{.kind = "greenlet",
                                            .name = std::move(name),
                                            .tid = thread ? thread->thread.tid : 0,
                                            .id = object});
    try {
      read_frames(python, reader, *greenlet, stack.frames);
    } catch (const Error& error) {
      stack.why_cut = error.what();
    }
  }

  // One that is suspended in native code alone has no top frame either, but has a copy of its stack
  // or lies further out than the running one.
  void name_if_running(const Greenlet& greenlet, const std::string& name, CapturedThread& thread) {
    constexpr int64_t kLargestStartFrames = 1024;
    const auto start = start_of_greenlet(values_.process(), thread.native.frames);
    PythonStack& stack = thread.python.back();
    if (greenlet.copy || stack.chain.frames.empty() || start == thread.native.frames.end() ||
        std::abs(greenlet.in_stack - start->end) > kLargestStartFrames)
      return;
    stack.annotate(stack.chain.frames.size() - 1,
                   {"greenlet", name.empty() ? "greenlet" : fmt::format("greenlet \"{}\"", name)});
  }

  Values& values_;
  std::unordered_map<Address, bool> is_greenlet_;  // by type
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.applies_to = [](Process& process) { return greenlet_library(process) != nullptr; };
  pack.glue = {{.glue = "greenlet", .libraries = {"_greenlet."}, .keeps_numbers = true},
               {.glue = "gevent", .libraries = {"_gevent_c"}, .keeps_numbers = true}};
  pack.make_reader = new_reader<GreenletReader>;
  pack.stepping.stack_types = {{"greenlet._greenlet", "greenlet", "gr_frame"}};
  return pack;
}

}  // namespace pyext::greenlet
