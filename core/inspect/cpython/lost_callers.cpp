#include "inspect/cpython/lost_callers.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "inspect/cpython/objects.h"
#include "inspect/unwind/unwinder.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

using FrameAddress = Remote<FrameData>;
using AddressSet = std::unordered_set<Address>;

constexpr std::string_view kCallersLost =
    "the last frame shown is not linked to its caller at this moment, and pyext cannot find the "
    "caller";

std::span<const NativeFrame> frames_of(const NativeState& native) {
  return native.stack ? std::span(native.stack->frames) : std::span<const NativeFrame>();
}

// Calls `visit` with the address and the content of each word of the native stack, innermost first.
void for_each_stack_word(const Python& python, const NativeState& native,
                         const std::function<void(Address, Address)>& visit) {
  constexpr size_t kMostWordsOfFrame = 1024;
  for (const NativeFrame& frame : frames_of(native)) {
    check_interrupt();
    const auto words = python.memory.words({frame.sp, frame.end}, kMostWordsOfFrame);
    for (size_t i = 0; i < words.size(); ++i) visit(frame.sp + (i * kWord), words[i]);
  }
}

// The objects that have an entry in the thread's list of exception states, innermost first. Most
// are running generators, but the thread state itself and compiled generators have entries too.
std::vector<Object> exception_state_owners(const Python& python, Remote<ThreadState> thread) {
  const Layout& layout = python.layout;
  std::vector<Object> owners;
  for (auto state = python.read(thread, layout.thread.exception_state);
       state && owners.size() < kMaxFrames;) {
    check_interrupt();
    owners.emplace_back(state - static_cast<uint64_t>(layout.generator.exception_state.offset));
    state =
        python.memory.try_read<Remote<ExceptionState>>(layout.exception_state.previous.in(state))
            .value_or(Remote<ExceptionState>());
  }
  return owners;
}

// From 3.11: what the data stack and the exception states say about the running frames.
class RunningFrames {
 public:
  RunningFrames(const Python& python, Remote<ThreadState> thread, const NativeState& native)
      : python_(python), layout_(python.layout), thread_(thread), native_(native) {
    add_functions();
    add_generators();
  }

  void restore(FrameLinks& list) const {
    const bool stale_entry = has_stale_entry(list);
    const bool was_whole = !stale_entry && is_whole(list);
    const AddressSet listed = frames_in(list);
    std::optional<FrameLinks> best;
    for (const FrameAddress frame : innermost_) {
      if (was_whole && listed.contains(frame)) continue;
      if (stale_entry && frame == list.links.front().frame) continue;
      auto found = whole_list_from(frame);
      if (found && (!best || running_count(*found) > running_count(*best))) best = std::move(found);
    }
    if (was_whole) {
      // A frame that has returned stays on the data stack while its variables are released, so one
      // more frame proves nothing.
      if (best && running_count(*best) > running_count(list) + 1) list = std::move(*best);
    } else if (best) {
      list = joined(list, std::move(*best));
    } else if (list.why_cut.empty() && (!list.rooted || list.links.empty()) &&
               running_count(list) < running_.size()) {
      list.why_cut = kCallersLost;
    }
  }

 private:
  // Of each record. The innermost one or two may be half built or half released.
  static constexpr size_t kFramesTried = 3;

  static AddressSet frames_in(const FrameLinks& list) {
    AddressSet frames;
    for (const FrameLink& link : list.links) frames.insert(link.frame);
    return frames;
  }

  void add(const std::vector<FrameAddress>& innermost_first) {
    running_.insert(innermost_first.begin(), innermost_first.end());
    std::ranges::copy(
        std::span(innermost_first).first(std::min(innermost_first.size(), kFramesTried)),
        std::back_inserter(innermost_));
  }

  // In bytes; 0 if the frame has no code yet.
  uint64_t size_of(FrameAddress frame) const {
    try {
      const Object code = untagged(python_.read(frame, layout_.frame.code));
      if (type_name_of(python_, code) != "code") return 0;
      const auto& fields = layout_.code;
      const auto words = [&](auto field) {
        return static_cast<uint32_t>(python_.read(code, field));
      };
      if (fields.frame_words) return words(fields.frame_words) * kWord;
      return static_cast<uint64_t>(layout_.frame.variables.offset) +
             ((words(fields.variable_count) + words(fields.stack_size)) * kWord);
    } catch (const ReadError& error) {
      log::trace("a place in the data stack is not a frame: {}", error.what());
      return 0;
    }
  }

  void add_functions() {
    constexpr uint64_t kSmallestChunk = 16 << 10;
    const auto newest = python_.read(thread_, layout_.thread.data_chunk);
    const Address top = python_.read(thread_, layout_.thread.data_top);
    released_ = {top, std::max(top, newest + kSmallestChunk)};
    std::vector<FrameAddress> frames;
    AddressSet seen;
    for (auto chunk = newest; chunk && seen.insert(chunk).second;) {
      const auto previous = python_.read(chunk, layout_.chunk.previous);
      const Address data = layout_.chunk.data.in(chunk);
      const Address end =
          chunk == newest ? top : data + (python_.read(chunk, layout_.chunk.words_used) * kWord);
      const auto first = static_cast<ptrdiff_t>(frames.size());
      // The oldest chunk leaves its first word unused.
      for (FrameAddress frame(data + (previous ? 0 : kWord));
           frame < end && frames.size() < kMaxFrames;) {
        check_interrupt();
        const uint64_t size = size_of(frame);
        if (size == 0) break;
        frames.push_back(frame);
        frame = FrameAddress(frame + size);
      }
      std::reverse(frames.begin() + first, frames.end());
      chunk = previous;
    }
    add(frames);
  }

  bool is_generator_frame(FrameAddress frame) const {
    return python_.memory.try_read<int8_t>(layout_.frame.owner.in(frame)) ==
           layout_.frame.owned_by_generator;
  }

  void add_generators() {
    std::vector<FrameAddress> frames;
    for (const Object owner : exception_state_owners(python_, thread_)) {
      const FrameAddress frame = layout_.generator.frame.in(owner);
      if (is_generator_frame(frame) && size_of(frame) > 0) frames.push_back(frame);
    }
    add(frames);
  }

  size_t running_count(const FrameLinks& list) const {
    return static_cast<size_t>(std::ranges::count_if(
        list.links, [&](const FrameLink& link) { return running_.contains(link.frame); }));
  }

  // In 3.12 a new run's entry frame and CFrame both lead to the caller, once both are filled in.
  bool has_stale_entry(const FrameLinks& list) const {
    if (layout_.minor != 12 || list.links.empty() || !list.links.front().marker) return false;
    const auto cframe = python_.read(thread_, layout_.thread.cframe);
    const FrameAddress entry(list.links.front().marker);
    const auto same_run = [&](const NativeFrame& f) { return f.owns(cframe) && f.owns(entry); };
    if (std::ranges::none_of(frames_of(native_), same_run)) return false;
    const auto outer = python_.read(cframe, layout_.cframe.previous);
    return python_.memory.try_read<FrameAddress>(layout_.cframe.frame.in(outer)) !=
           python_.read(entry, layout_.frame.previous);
  }

  // A stale link can lead to a run of the interpreter loop that has ended.
  bool runs_on_native_stack(const FrameLinks& list) const {
    if (!native_.stack || !native_.stack->why_cut.empty()) return true;
    const auto frames = frames_of(native_);
    auto owner = frames.begin();
    return std::ranges::all_of(list.links, [&](const FrameLink& link) {
      owner = std::find_if(owner, frames.end(), [&](const auto& f) { return f.owns(link.marker); });
      return owner != frames.end();
    });
  }

  bool is_whole(const FrameLinks& list) const {
    if (!list.rooted || !list.why_cut.empty() || !runs_on_native_stack(list)) return false;
    // The list of a thread that has callers is empty while a new run's CFrame is being filled in.
    if (list.links.empty()) return running_.size() <= 1;
    return std::ranges::none_of(list.links, [&](const FrameLink& link) {
      return released_.contains(link.frame) ||
             (!running_.contains(link.frame) && size_of(link.frame) == 0);
    });
  }

  std::optional<FrameLinks> whole_list_from(FrameAddress frame) const {
    std::vector<Remote<CFrame>> cframes;
    if (layout_.frame.is_entry) {
      // The CFrame of the frame's run is on the native stack, and points to the frame.
      for_each_stack_word(python_, native_, [&](Address place, Address word) {
        if (word == frame)
          cframes.emplace_back(place - static_cast<uint64_t>(layout_.cframe.frame.offset));
      });
      // During a return, it may still point to the frame that has been released.
      cframes.push_back(python_.read(thread_, layout_.thread.cframe));
    } else {
      cframes.emplace_back();
    }
    for (const auto cframe : cframes) {
      FrameLinks list = follow_links(python_, frame, cframe);
      if (!list.links.empty() && is_whole(list)) return list;
    }
    return std::nullopt;
  }

  // Running frames that end in a generator with a null link are still true. Any other broken list
  // may have followed a stale pointer, and is dropped.
  FrameLinks joined(const FrameLinks& broken, FrameLinks callers) const {
    const AddressSet known = frames_in(callers);
    const bool keep = broken.why_cut.empty() && !broken.links.empty() &&
                      is_generator_frame(broken.links.back().frame) &&
                      std::ranges::all_of(broken.links, [&](const FrameLink& link) {
                        return running_.contains(link.frame) && !known.contains(link.frame);
                      });
    if (!keep) return callers;
    std::vector<FrameLink> inner = broken.links;
    const Address marker = innermost_loop(callers.links.front().marker);
    for (FrameLink& link : inner) {
      if (!link.marker) link.marker = marker;
    }
    callers.links.insert(callers.links.begin(), inner.begin(), inner.end());
    return callers;
  }

  // An address in the innermost native frame that is as large as the loop that holds `marker`.
  Address innermost_loop(Address marker) const {
    const auto frames = frames_of(native_);
    const auto loop = std::ranges::find_if(frames, [&](const auto& f) { return f.owns(marker); });
    if (loop == frames.end()) return marker;
    return std::ranges::find_if(frames,
                                [&](const NativeFrame& frame) {
                                  return frame.end - frame.sp == loop->end - loop->sp;
                                })
        ->sp;
  }

  const Python& python_;
  const Layout& layout_;
  Remote<ThreadState> thread_;
  const NativeState& native_;
  AddressSet running_;
  std::vector<FrameAddress> innermost_;
  AddressRange released_;  // the part of the data stack that is not in use
};

// Up to 3.10: the frames that called throw().
class ThrowCallers {
 public:
  ThrowCallers(const Python& python, Remote<ThreadState> thread, const NativeState& native)
      : python_(python), native_(native) {
    for (const Object owner : exception_state_owners(python, thread)) running_.insert(owner);
  }

  void restore(FrameLinks& list) const {
    mark_delegating(list);
    if (!list.links.back().delegating) return;
    std::vector<FrameLinks> parts = other_parts(list);
    // A part that ends in a delegating generator belongs to a throw() further out.
    const auto outermost = std::ranges::partition(
        parts, [](const FrameLinks& part) { return part.links.back().delegating; });
    if (outermost.size() != 1 || parts.size() > 2) {
      list.why_cut = kCallersLost;
      return;
    }
    for (const FrameLinks& part : parts)
      std::ranges::copy(part.links, std::back_inserter(list.links));
  }

 private:
  void mark_delegating(FrameLinks& list) const {
    for (FrameLink& link : list.links) {
      const Object generator = python_.read(link.frame, python_.layout.frame.generator);
      link.delegating = generator && !running_.contains(generator);
    }
  }

  // The frame objects that are executing, and that the thread's stack or registers point to.
  AddressSet frames_in_use(Object frame_type) const {
    const Layout& layout = python_.layout;
    AddressSet frames;
    const auto consider = [&](Address /*place*/, Address word) {
      const FrameAddress frame(word);
      if (word.value() % kWord == 0 &&
          python_.memory.try_read<Object>(layout.object.type.in(Object(word))) == frame_type &&
          python_.memory.try_read<int8_t>(layout.frame.state.in(frame)) == layout.frame.executing) {
        frames.insert(frame);
      }
    };
    for_each_stack_word(python_, native_, consider);
    const int count = native_.registers ? native_.registers->architecture().registers().count() : 0;
    for (int number = 0; number < count; ++number) {
      consider({}, native_.registers->get(number).value_or(Address()));
    }
    return frames;
  }

  // The lists that the other frames in use form.
  std::vector<FrameLinks> other_parts(const FrameLinks& list) const {
    AddressSet frames = frames_in_use(type_of(python_, Object(list.links.back().frame)));
    for (const FrameLink& link : list.links) frames.erase(link.frame);
    AddressSet heads = frames;
    for (const Address frame : frames) {
      heads.erase(python_.read(FrameAddress(frame), python_.layout.frame.previous));
    }
    std::vector<FrameLinks> parts;
    for (const Address head : heads) {
      FrameLinks part = follow_links(python_, FrameAddress(head));
      // A stale word can point to a frame that another thread runs, but hardly to all its callers.
      const auto is_ours = [&](const FrameLink& link) {
        return link.delegating || frames.contains(link.frame);
      };
      if (!part.why_cut.empty()) continue;
      mark_delegating(part);
      if (!std::ranges::all_of(part.links, is_ours)) continue;
      // Python's own traceback also shows only the innermost of the generators that delegate.
      if (part.links.size() > 1 || !part.links.front().delegating) parts.push_back(std::move(part));
    }
    return parts;
  }

  const Python& python_;
  const NativeState& native_;
  AddressSet running_;  // generators
};

}  // namespace

void restore_callers(const Python& python, Remote<ThreadState> thread, const NativeState& native,
                     FrameLinks& list) {
  const Layout& layout = python.layout;
  const bool ends_in_null = list.why_cut.empty() && !list.links.empty();
  try {
    if (layout.thread.data_chunk) {
      if (native.in_interpreter || (ends_in_null && !list.rooted)) {
        RunningFrames(python, thread, native).restore(list);
      }
    } else if (ends_in_null && layout.minor >= 9) {
      ThrowCallers(python, thread, native).restore(list);
    }
  } catch (const ReadError& error) {
    if (ends_in_null && !list.rooted) list.why_cut = error.what();
  }
}

}  // namespace pyext::cpython
