#include "packs/cuda/device_stack.h"

#include <algorithm>
#include <cctype>

#include "inspect/stack/library_path.h"
#include "inspect/symbols/loader.h"
#include "packs/cuda/driver.h"
#include "packs/cuda/launch_watches.h"
#include "platform/runtime/names.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr size_t kLaunchesNamed = 5;
constexpr std::string_view kNoHostStack =
    "A GPU's dump holds no host stack. For the Python frames, open it together with the process's "
    "core file: target core CORE DUMP";

std::shared_ptr<const Site> device_site(const DeviceFocus::Frame& frame) {
  // ptxas names its copy of a function that a kernel calls "$KERNEL$FUNCTION", which cuda-gdb may
  // show as "FUNCTION [clone KERNEL]".
  std::string_view symbol = frame.function;
  if (symbol.starts_with('$')) symbol.remove_prefix(symbol.rfind('$') + 1);
  const std::string name = demangle(symbol.substr(0, symbol.find(" [clone ")));
  return std::make_shared<const Site>(Site{.kind = FrameKind::kDevice,
                                           .function = short_name(name),
                                           .file = frame.file,
                                           .line = frame.line,
                                           .symbol = name});
}

// Such as cudaMemcpy or cuCtxSynchronize.
bool is_cuda_function(std::string_view name) {
  if (!name.starts_with("cu")) return false;
  name.remove_prefix(name.starts_with("cuda") ? 4 : 2);
  return !name.empty() && std::isupper(static_cast<unsigned char>(name[0]));
}

// From the weakest sign that a thread has launched a kernel to the strongest.
enum class Sign : uint8_t { kNone, kRunsPython, kCallsCuda, kInDriver, kInLaunch };

Sign sign_of(const ThreadStack& thread) {
  bool calls_cuda = false;
  bool in_driver = false;
  for (const Frame& frame : thread.frames) {
    if (is_python(frame)) break;
    if (is_launcher(frame.site->function)) return Sign::kInLaunch;
    calls_cuda = calls_cuda || is_cuda_function(frame.site->function);
    in_driver = in_driver || base_name(frame.site->module).starts_with("libcuda.so");
  }
  if (!python_line_of(thread)) return Sign::kNone;
  if (calls_cuda) return Sign::kCallsCuda;
  // The driver's entries jump on to code that has no symbols.
  return in_driver ? Sign::kInDriver : Sign::kRunsPython;
}

// Moves the thread to the front. If only one thread was asked for, it takes the place of that one.
void put_first(ProcessStacks& stacks, int tid, const ReadThread& read_thread) {
  const auto found = std::ranges::find(stacks.threads, tid, &ThreadStack::tid);
  if (found != stacks.threads.end()) {
    std::rotate(stacks.threads.begin(), found, found + 1);
  } else if (stacks.threads.size() == 1) {
    if (ProcessStacks other = read_thread(tid); !other.threads.empty())
      stacks.threads[0] = std::move(other.threads[0]);
  }
}

void show_recorded_launch(std::span<const RecordedLaunch* const> launches, ProcessStacks& stacks,
                          DeviceStack& device) {
  const RecordedLaunch& latest = *launches[0];
  const auto same = std::ranges::find(stacks.threads, latest.host.tid, &ThreadStack::tid);
  if (same != stacks.threads.end()) {
    std::rotate(stacks.threads.begin(), same, same + 1);
  } else if (stacks.threads.size() > 1) {
    stacks.threads.insert(stacks.threads.begin(), ThreadStack{});  // That thread has ended.
  }
  stacks.threads[0] = latest.host;
  device.launch = latest.number;
  std::vector<std::string> others;
  for (const RecordedLaunch* other : launches.subspan(1)) {
    device.other_launches.push_back(other->number);
    const std::string line = other->python_line();
    others.push_back(fmt::format("{}{}", other->number, line.empty() ? "" : " from " + line));
  }
  if (others.empty()) return;
  device.notes.push_back(
      fmt::format("The match is ambiguous: {} {} can also have started this kernel. "
                  "`break-on-launch --history N` shows each.",
                  others.size() == 1 ? "launch" : "launches", list_some(others, kLaunchesNamed)));
}

void show_launching_thread(Context& context, ProcessStacks& stacks, const ReadThread& read_thread,
                           DeviceStack& device) {
  Stop& stop = context.stop();
  const ProcessStacks all = stop.read_stacks({std::nullopt, Detail::kNames});
  const LaunchingThreads found =
      find_launching_threads(all, launches_block(read_environment(stop.process())));
  int tid = context.selected_thread();
  const auto selected = std::ranges::find(all.threads, tid, &ThreadStack::tid);
  const bool has_python = selected != all.threads.end() && python_line_of(*selected);
  const bool is_candidate = std::ranges::count(found.tids, tid) > 0;
  if (!found.tids.empty() && !is_candidate && (found.wait_in_launch || !has_python))
    tid = found.tids[0];
  device.host_is_in_launch = found.wait_in_launch && found.tids.size() == 1;
  if (found.tids.size() > 1 && (found.wait_in_launch || !has_python)) {
    device.notes.push_back(
        fmt::format("Any of {} can have launched this kernel. `py-native-bt all` shows them.",
                    count_of(found.tids.size(), "thread")));
  }
  put_first(stacks, tid, read_thread);
}

}  // namespace

DeviceStack device_stack_of(const DeviceFocus& focus) {
  DeviceStack device{.block = focus.block, .thread = focus.thread, .exception = focus.exception};
  for (const DeviceFocus::Frame& each : focus.frames)
    device.frames.push_back(
        {.site = device_site(each), .pc = each.pc, .number = device.frames.size()});
  if (!focus.fault) return device;
  device.fault = device_site(*focus.fault);
  if (device.frames.empty() || device.frames[0].site->function != device.fault->function)
    return device;
  Frame& top = device.frames[0];
  if (top.site->line != device.fault->line && top.site->line != 0) {
    device.notes.push_back(
        fmt::format("Frame 0 shows the instruction that faulted. The thread has run on to {}:{}.",
                    base_name(top.site->file), top.site->line));
  }
  top.site = device.fault;
  top.pc = focus.fault->pc;
  return device;
}

const Frame* python_line_of(const ThreadStack& thread) {
  const Frame* own = innermost_own_frame(thread.frames);
  return own || !thread.caller ? own : innermost_own_frame(thread.caller->frames);
}

LaunchingThreads find_launching_threads(const ProcessStacks& stacks, bool blocking) {
  LaunchingThreads found;
  Sign best = Sign::kRunsPython;
  for (const ThreadStack& thread : stacks.threads) {
    const Sign sign = sign_of(thread);
    if (sign < best) continue;
    if (std::exchange(best, sign) != sign) found.tids.clear();
    found.tids.insert(thread.tid == stacks.pid ? found.tids.begin() : found.tids.end(), thread.tid);
  }
  found.wait_in_launch = blocking && best >= Sign::kInDriver;
  if (!blocking || found.wait_in_launch) return found;
  LaunchingThreads running{.are_unseen = true};
  for (const ThreadStack& thread : stacks.threads) {
    if (python_line_of(thread) && std::ranges::all_of(thread.frames, is_python))
      running.tids.push_back(thread.tid);
  }
  return running.tids.empty() ? found : running;
}

void add_device_stack(Context& context, ProcessStacks& stacks, const ReadThread& read_thread) {
  Process& process = context.stop().process();
  const auto focus = process.target().device_focus();
  const bool has_host = !process.libraries().all().empty();
  if (!focus || (focus->frames.empty() && focus->exception.empty())) {
    if (!has_host && process.memory().has_device())
      stacks.threads[0].notes = {"No kernel was running on the GPU.", std::string(kNoHostStack)};
    return;
  }
  DeviceStack device = device_stack_of(*focus);
  if (!has_host) {
    stacks.notes.clear();
    stacks.threads = {ThreadStack{}};  // cuda-gdb has made that thread up.
    device.notes.emplace_back(kNoHostStack);
  } else {
    best_effort("find the kernel's launch", device.notes, [&] {
      const auto& watches = context.controller().watches<LaunchWatches>();
      const auto launches = watches.pid_of_launches() == stacks.pid
                                ? launches_that_fit(watches.launches(), *focus, process)
                                : std::vector<const RecordedLaunch*>();
      if (launches.empty()) {
        show_launching_thread(context, stacks, read_thread, device);
      } else {
        show_recorded_launch(launches, stacks, device);
      }
    });
  }
  stacks.threads[0].device = std::move(device);
}

}  // namespace pyext::cuda
