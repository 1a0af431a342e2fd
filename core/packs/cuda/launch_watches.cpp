#include "packs/cuda/launch_watches.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "platform/runtime/names.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cuda {

using control::Action;
using control::Host;
using control::Patterns;

std::string RecordedLaunch::summary() const {
  return fmt::format(
      "launch {}: {}, grid ({}), block ({}), {} of shared memory, stream {}", number,
      kernel.empty() ? "the kernel with handle " + hex(launch.function) : short_name(kernel),
      fmt::join(launch.grid, ","), fmt::join(launch.block, ","),
      count_of(launch.shared_bytes, "byte"), hex(launch.stream));
}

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
    lookups_.clear();
  } else if (libraries_changed && host.has_process() && !host.is_core()) {
    functions_.update(host.stop().process());
  }
}

void LaunchWatches::add_traps(std::vector<Address>& out) const {
  functions_.add_addresses(out);
  for (const auto& [pc, pending] : lookups_) out.push_back(pc);
}

std::unique_ptr<control::Watches> LaunchWatches::for_another_process() const {
  auto other = std::make_unique<LaunchWatches>();
  other->wanted_ = wanted_;
  return other;
}

void LaunchWatches::process_ended() {
  functions_.clear();
  lookups_.clear();
  names_.clear();
  in_stubs_launcher_.clear();
  count_ = 0;
}

std::string LaunchWatches::name_of(Address function, Process& process) {
  const auto [entry, is_new] = names_.try_emplace(function);
  if (is_new) entry->second = kernel_of_stub(process, function);
  return entry->second;
}

Action LaunchWatches::on_trap(Address pc, Host& host) {
  Process& process = host.stop().process();
  const int tid = host.selected_thread();
  const std::string_view function = functions_.symbol_at(pc);
  if (function.empty()) {
    std::erase_if(lookups_, [&](const auto& entry) {
      const auto& [pending_tid, lookup] = entry.second;
      if (entry.first != pc || pending_tid != tid) return false;
      if (const Address handle =
              process.memory().try_read<Address>(lookup.result).value_or(Address()))
        names_[handle] = lookup.alias ? name_of(lookup.alias, process) : lookup.name;
      return true;
    });
    return {};
  }
  const Registers registers = process.target().registers(tid);
  try {
    if (is_launcher(function)) return on_launch(function, registers, host);
    lookups_.emplace(process.memory().read<Address>(registers.sp()),
                     PendingLookup{tid, read_lookup(process.memory(), function, registers)});
  } catch (const ReadError& error) {
    log::failure("read the arguments of a launch", error);
    return {};  // CUDA will refuse such arguments too.
  }
  return {};
}

Action LaunchWatches::on_launch(std::string_view launcher, const Registers& registers, Host& host) {
  Process& process = host.stop().process();
  const Launch launch = read_launch(process.memory(), launcher, registers);
  // The function that nvcc's stubs call may jump on to the public one.
  const Address before = std::exchange(in_stubs_launcher_[host.selected_thread()],
                                       launcher.starts_with("__") ? registers.sp() : Address());
  if (before == registers.sp() && !launcher.starts_with("__")) return {};
  ProcessStacks stacks =
      host.stop().read_stacks({host.selected_thread(), Detail::kShownFrames, false});
  const std::vector<Frame>& frames = stacks.threads.at(0).frames;
  std::string kernel = demangle(name_of(launch.function, process));
  for (const Frame& frame : frames) {
    const std::string& function = frame.site->function;
    // One launch passes through the runtime, and then through the driver.
    if (frame.sp > frames[0].sp && is_launcher(function)) return {};
    // After an attach, the handle may be from before.
    constexpr std::string_view kStub = "__device_stub_";
    if (kernel.empty() && function.starts_with(kStub))
      kernel = demangle(function.substr(kStub.size()));
  }

  const Patterns::Entry* stopper = nullptr;
  bool matched = false;
  for (Patterns::Entry& entry : wanted_->patterns.all()) {
    if (!entry.matches(kernel)) continue;
    matched = true;
    ++entry.hits;
    if (!stopper && !wanted_->only_recording.contains(entry.number)) stopper = &entry;
  }
  if (++count_ == 1) ring_.clear();
  pid_ = stacks.pid;
  if (!matched) return {};
  if (ring_.size() == kRingSize) ring_.pop_front();
  ring_.push_back({count_, kernel, launch, stacks.threads[0]});
  if (!stopper) return {};
  return {{control::PackWatchHit{"break-on-launch", stopper->number, ring_.back().summary()}},
          control::StopPlace{std::move(stacks), std::nullopt}};
}

const RecordedLaunch* LaunchWatches::latest_of(std::string_view kernel, int pid) const {
  if (pid != pid_) return nullptr;
  const auto bare = [](std::string_view name) {
    const std::string shortened = short_name(name);
    return shortened.substr(0, shortened.find('<'));
  };
  // A debugger may spell a template's arguments in another way.
  for (const bool exactly : {true, false}) {
    for (size_t i = ring_.size(); i-- > 0;) {
      const RecordedLaunch& each = ring_[i];
      if (bare(each.kernel) == bare(kernel) && (!exactly || contains(each.kernel, kernel)))
        return &each;
    }
  }
  return nullptr;
}

}  // namespace pyext::cuda
