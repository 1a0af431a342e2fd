#include "packs/cuda/launch_watches.h"

#include <algorithm>

#include "platform/runtime/names.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cuda {

using control::Action;
using control::Host;
using control::Patterns;

namespace {

// One launch passes through nvcc's own entry, the runtime and the driver, in that order.
int layer_of(std::string_view launcher) {
  if (launcher.starts_with("__")) return 0;
  return launcher.starts_with("cuda") ? 1 : 2;
}

// nvcc gives the function that launches a kernel that kernel's name.
std::set<std::string> name_from_callers(const ThreadStack& thread) {
  constexpr std::string_view kStub = "__device_stub_";
  for (const Frame& frame : thread.frames) {
    const std::string& function = frame.site->function;
    if (function.starts_with(kStub)) return {demangle(function.substr(kStub.size()))};
  }
  return {};
}

bool is_wanted(const Patterns::Entry& entry, const Kernels& kernels) {
  return entry.matches("") || std::ranges::any_of(kernels.names, [&](const std::string& name) {
           return entry.matches(name);
         });
}

}  // namespace

int LaunchWatches::add(std::string pattern, bool only_records) {
  if (!host_architecture().abi().arguments_are_read)
    throw Error("pyext reads launches only on x86-64.");
  const int number = wanted_->patterns.add(std::move(pattern));
  if (only_records) wanted_->only_recording.insert(number);
  return number;
}

void LaunchWatches::update(Host& host, bool libraries_changed) {
  if (wanted_->patterns.empty()) {
    functions_.clear();
    handles_.forget_calls();
  } else if (libraries_changed && host.has_process() && !host.is_core()) {
    functions_.update(host.stop().process());
  }
}

void LaunchWatches::add_traps(std::vector<Address>& out) const {
  functions_.add_addresses(out);
  handles_.add_returns(out);
}

std::unique_ptr<control::Watches> LaunchWatches::for_another_process() const {
  auto other = std::make_unique<LaunchWatches>();
  other->wanted_ = wanted_;
  return other;
}

void LaunchWatches::process_ended() {
  functions_.clear();
  handles_ = {};
  entered_.clear();
  count_ = 0;
}

Action LaunchWatches::on_trap(Address pc, Host& host) {
  Process& process = host.stop().process();
  const int tid = host.selected_thread();
  const std::string_view function = functions_.symbol_at(pc);
  if (function.empty()) {
    handles_.on_return(pc, tid, process);
    return {};
  }
  const Registers registers = process.target().registers(tid);
  try {
    if (is_launcher(function)) return on_launch(function, registers, host);
    handles_.on_call(role_of(function), tid, registers, process);
  } catch (const ReadError& error) {
    log::failure("read the arguments of a call of CUDA", error);  // CUDA will refuse them too.
  }
  return {};
}

// Whether the thread is still within its last call of another launcher, for the same launch. Then
// that call's return address is still on the stack. This needs no unwinding.
bool LaunchWatches::passes_on_launch(std::string_view launcher, const Launch& launch, int tid,
                                     const Registers& registers, Memory& memory) {
  const Entered now{registers.pc(), registers.sp(), memory.read<Address>(registers.sp()),
                    layer_of(launcher), launch};
  const Entered outer = std::exchange(entered_[tid], now);
  return outer.pc && outer.pc != now.pc && outer.layer <= now.layer && now.sp <= outer.sp &&
         outer.launch.grid == launch.grid && outer.launch.block == launch.block &&
         (outer.layer < now.layer ||
          (outer.launch.function == launch.function && now.sp < outer.sp)) &&
         memory.try_read<Address>(outer.sp) == outer.return_address;
}

Action LaunchWatches::on_launch(std::string_view launcher, const Registers& registers, Host& host) {
  Process& process = host.stop().process();
  const int tid = host.selected_thread();
  const Launch launch = read_launch(process.memory(), launcher, registers);
  if (passes_on_launch(launcher, launch, tid, registers, process.memory())) return {};
  if (++count_ == 1) ring_.clear();

  // Most launches match no pattern, and the stack is by far the largest cost.
  std::optional<ProcessStacks> stacks;
  const auto read_stack = [&]() -> const ThreadStack& {
    if (!stacks) {
      log::debug("reads the stack of launch {}", count_);
      stacks = host.stop().read_stacks({tid, Detail::kShownFrames, false});
    }
    return stacks->threads.at(0);
  };
  const bool is_new = !handles_.has_met(launch.function);
  Kernels& kernels = handles_.kernels_of(launch.function, process);
  // After an attach, the handle may be from before.
  if (is_new && kernels.names.empty() && !launch.is_graph)
    kernels.names = name_from_callers(read_stack());
  handles_.on_launch(launch, tid, process);

  const Patterns::Entry* stopper = nullptr;
  bool matched = false;
  for (Patterns::Entry& entry : wanted_->patterns.all()) {
    if (!is_wanted(entry, kernels)) continue;
    matched = true;
    ++entry.hits;
    if (!stopper && !wanted_->only_recording.contains(entry.number)) stopper = &entry;
  }
  if (!matched) return {};
  if (ring_.size() == kRingSize) ring_.pop_front();
  ring_.push_back({count_, kernels, launch, read_stack()});
  ProcessStacks place = std::move(stacks).value_or(ProcessStacks{});
  pid_ = place.pid;
  if (!stopper) return {};
  return {{control::PackWatchHit{"break-on-launch", stopper->number, ring_.back().summary()}},
          control::StopPlace{std::move(place), std::nullopt}};
}

}  // namespace pyext::cuda
