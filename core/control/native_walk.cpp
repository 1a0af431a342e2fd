#include "control/native_walk.h"

#include <algorithm>

#include "support/text.h"

namespace pyext::control {
namespace {

constexpr uint64_t kMostSteps = 100'000;
constexpr uint64_t kLongestInstruction = 15;

bool follows(Address pc, Address before) {
  return pc > before && pc <= before + kLongestInstruction;
}

bool is_stub(Library* library, Address pc) {
  if (!library || !library->binary()) return false;
  return std::ranges::any_of(std::array{".plt", ".plt.sec", ".plt.got"}, [&](const char* name) {
    const Elf64_Shdr* section = library->binary()->elf().section(name);
    return section && library->link_address(pc) - section->sh_addr < section->sh_size;
  });
}

// A call or jump of x86-64 through a register or an object, and not through the table of imports.
bool goes_by_pointer(Memory& memory, Address pc) {
  const auto code = memory.try_read<std::array<uint8_t, 3>>(pc).value_or(std::array<uint8_t, 3>{});
  const size_t prefix = (code[0] & 0xf0) == 0x40 ? 1 : 0;
  return code.at(prefix) == 0xff && (code.at(prefix + 1) & 0xc7) != 0x05;
}

Action resume(Resume how) {
  return {.resume = how};
}

}  // namespace

NativeWalk::NativeWalk(const ThreadStack& thread) : tid_(thread.tid) {
  const Frame& loop = thread.frames.at(0);
  const auto caller =
      std::ranges::find_if(thread.frames, [&](const Frame& each) { return each.sp > loop.sp; });
  if (caller == thread.frames.end())
    throw Error("this thread's native stack cannot be read. Use py-step.");
  top_ = caller->sp;
  return_ = {loop.pc, loop.sp};
}

void NativeWalk::add_traps(std::vector<Address>& out) const {
  if (return_) out.push_back(return_->pc);
  if (goal_) out.push_back(goal_);
}

bool NativeWalk::stops_at(Address pc, Host& host) const {
  if (!return_ || !runs_to(pc) || host.selected_thread() != tid_) return false;
  return pc == goal_ || host.stop().process().target().registers(tid_).sp() >= return_->sp;
}

Action NativeWalk::on_arrival(Address pc, Address sp, Host& host) {
  const Point here{pc, sp};
  if (return_ && !runs_to(pc)) return {};
  if (sp >= top_ || ++steps_ > kMostSteps) return resume(Resume::kContinue);
  const bool ran = std::exchange(return_, {}).has_value();
  const bool at_goal = std::exchange(goal_, {}) == pc;
  if (std::exchange(lands_at_goal_, false) && at_goal) return land(host);
  std::erase_if(calls_, [&](const Call& call) { return call.sp < sp; });

  Stop& stop = host.stop();
  const bool jumped = !ran && !follows(pc, last_.pc) && sp != last_.sp + kWord;
  const bool pushed_return = !ran && sp == last_.sp - kWord &&
                             follows(stop.process().memory().read<Address>(sp), last_.pc);
  const bool called = at_goal || pushed_return;
  const bool enters = called || (jumped && is_entry(here, stop));
  if (enters && (calls_.empty() || (calls_.back().sp != sp && !calls_.back().in_stub) || called))
    calls_.push_back({sp, calls_.empty() ? BindingState() : calls_.back().binding, last_.pc});
  if (enters)
    calls_.back().by_name =
        calls_.back().in_stub || !goes_by_pointer(stop.process().memory(), last_.pc);
  last_ = here;
  if (enters) return on_entry(here, host);
  if (!calls_.empty() && calls_.back().binding.seeks_by_name &&
      entries_.is_inlined_target(stop, pc))
    return land(host);
  return resume(Resume::kStep);
}

// After a jump, which may be a tail call or come from the stub of an imported function.
bool NativeWalk::is_entry(Point here, Stop& stop) const {
  Libraries& libraries = stop.process().libraries();
  Library* library = libraries.at(here.pc);
  const bool at_call_depth = !calls_.empty() && calls_.back().sp == here.sp;
  // Deeper than that, it is the loader binding the stub.
  if (!calls_.empty() && calls_.back().in_stub) return at_call_depth;
  if (library != libraries.at(last_.pc)) return true;
  return at_call_depth && library && library != stop.installation().library &&
         NativeEntries::may_be_entry(*library, here.pc);
}

Action NativeWalk::on_entry(Point here, Host& host) {
  Stop& stop = host.stop();
  Libraries& libraries = stop.process().libraries();
  Library* library = libraries.at(here.pc);
  Call& call = calls_.back();
  call.in_stub = is_stub(library, here.pc);
  if (call.in_stub) return resume(Resume::kStep);

  const Verdict verdict =
      entries_.classify(stop, tid_, here.pc, libraries.at(call.from), !call.by_name, call.binding);
  call.from = here.pc;  // for a tail call
  if (verdict == Verdict::kEnter) return resume(Resume::kStep);
  if (verdict == Verdict::kSkip) return run_to(call.binding.target, here, stop);
  DebugInfo* dwarf = library && library->binary() && !library->is_c_runtime()
                         ? library->binary()->debug_info()
                         : nullptr;
  const Address body =
      dwarf ? library->load_address(dwarf->after_prologue(library->link_address(here.pc)))
            : here.pc;
  if (body == here.pc) return land(host);
  lands_at_goal_ = true;
  return run_to(body, here, stop);
}

Action NativeWalk::run_to(Address goal, Point entry, Stop& stop) {
  goal_ = goal;
  return_ = {stop.process().memory().read<Address>(entry.sp), entry.sp + kWord};
  return resume(Resume::kRun);
}

Action NativeWalk::land(Host& host) {
  ProcessStacks stacks =
      host.stop().read_stacks({host.selected_thread(), Detail::kShownFrames, false});
  const std::vector<Frame>& frames = stacks.threads.at(0).frames;
  const auto shown = std::ranges::find_if(
      frames, [&](const Frame& each) { return !each.folded && each.sp == frames[0].sp; });
  const size_t position = shown == frames.end() ? 0 : static_cast<size_t>(shown - frames.begin());
  return {{StepEnded{}}, StopPlace{std::move(stacks), std::vector{position}}, "", Resume::kShow};
}

std::string NativeWalk::why_not_landed() const {
  if (steps_ > kMostSteps)
    return fmt::format(
        "The line reached no native code in its first {} instructions, and then ran on. Get nearer "
        "with py-step.\n",
        with_commas(kMostSteps));
  if (entries_.passed().empty()) return "The line called no native code but Python's own.\n";
  return fmt::format("The line went through {}, and pyext saw no function behind that.\n",
                     list_of({entries_.passed().begin(), entries_.passed().end()}));
}

}  // namespace pyext::control
