#include "packs/cuda/dump_findings.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/diagnose/frames.h"
#include "packs/cuda/device_stack.h"
#include "packs/cuda/errors.h"
#include "platform/runtime/names.h"
#include "support/shell.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr auto kLongestReadingAlone = std::chrono::minutes(30);
constexpr size_t kMostListed = 4;

std::string triple_text(const std::array<uint32_t, 3>& numbers) {
  return fmt::format("({})", fmt::join(numbers, ","));
}

// A failed assertion stops within CUDA's own functions.
bool is_device_runtime(const Site& site) {
  return site.function.empty() || site.function.starts_with("__assert") ||
         site.function.starts_with("__cuda_syscall");
}

// Null if cuda-gdb has named no place.
const Site* place_in_kernel(const DeviceStack& device) {
  if (device.fault && !is_device_runtime(*device.fault)) return device.fault.get();
  for (const Frame& frame : device.frames) {
    if (!is_device_runtime(*frame.site)) return frame.site.get();
  }
  return nullptr;
}

void add_place(const DeviceStack& device, Finding& finding) {
  const Site* site = place_in_kernel(device);
  if (!site) return;
  const bool is_exact = site == device.fault.get() || device.exception == "Warp Assert";
  if (site->line == 0) {
    finding.evidence.push_back(fmt::format(
        "It is in {}, which has no line info. nvcc adds that with -lineinfo.", site->function));
    return;
  }
  finding.facts["file"] = site->file;
  finding.facts["line"] = int64_t{site->line};
  const std::string place = diagnose::place_of(*site);
  if (is_exact) {
    finding.evidence.push_back(fmt::format("The fault is in {}.", place));
  } else if (device.exception.empty()) {
    finding.evidence.push_back(fmt::format("One of its threads is in {}.", place));
  } else {
    finding.evidence.push_back(
        fmt::format("The thread stopped in {}, which may be past the fault.", place));
  }
}

Finding finding_of_kernel(const DumpContent& content, const DeviceStack& device,
                          const std::string& dump) {
  const DeviceFocus& focus = content.focus;
  const bool has_thread = !device.frames.empty();
  if (!has_thread && device.exception.empty())
    return {.kind = "gpu_idle",
            .cause = "No kernel was running on the GPU.",
            .facts = {{"dump", dump}}};
  Finding finding{.kind = device.exception.empty() ? "gpu_kernel" : "gpu_fault",
                  .facts = {{"dump", dump}}};
  const std::string kernel = has_thread ? device.frames.back().site->function : "";
  const std::string subject = kernel.empty() ? "A CUDA kernel" : "The CUDA kernel " + kernel;
  if (device.exception.empty()) {
    finding.cause = subject + " was running, and had not faulted.";
  } else {
    finding.cause = fmt::format("{} faulted: {}.", subject, device.exception);
    finding.facts["exception"] = device.exception;
  }
  if (!kernel.empty()) finding.facts["kernel"] = device.frames.back().site->symbol;
  add_place(device, finding);
  if (has_thread) {
    finding.facts["block"] = triple_text(focus.block);
    finding.facts["thread"] = triple_text(focus.thread);
    finding.evidence.push_back(
        fmt::format("That is block {}, thread {}, in a grid of {} blocks of {} threads.",
                    triple_text(focus.block), triple_text(focus.thread),
                    triple_text(focus.grid_size), triple_text(focus.block_size)));
  } else {
    finding.evidence.emplace_back(
        "The thread had exited, and only its SM recorded the fault. So the block and the thread "
        "are not known.");
  }
  if (device.exception == "Warp Assert")
    finding.evidence.emplace_back("The text of the assertion is only on standard error.");
  std::vector<std::string> others;
  others.reserve(content.other_kernels.size());
  for (const std::string& other : content.other_kernels)
    others.push_back(short_name(demangle(other)));
  if (!others.empty())
    finding.evidence.push_back(fmt::format("Also running: {}.", list_some(others, kMostListed)));
  return finding;
}

// "step at train.py:12, in thread 41 "MainThread"".
std::string host_place(const ThreadStack& thread) {
  const Frame* frame = python_line_of(thread);
  const std::string label = "thread " + thread_label(thread.tid, thread.name);
  if (!frame) return label + ", which runs no Python";
  const bool is_own = std::ranges::any_of(thread.frames, is_python);
  return fmt::format("{}, {} {}", diagnose::place_of(*frame->site), is_own ? "in" : "through",
                     label);
}

void add_launch(const LaunchingThreads& found, const DumpedProcess& process,
                const ProcessStacks& stacks, Finding& finding) {
  std::vector<std::string> places;
  const Frame* line = nullptr;
  for (const ThreadStack& thread : stacks.threads) {
    if (std::ranges::count(found.tids, thread.tid) == 0) continue;
    places.push_back(host_place(thread));
    line = python_line_of(thread);
  }
  if (found.wait_in_launch) finding.tids = found.tids;
  if (found.wait_in_launch && places.size() == 1) {
    finding.evidence.push_back(fmt::format("It was launched by {}.", places[0]));
    if (!line) return;
    finding.facts["launch_file"] = line->site->file;
    finding.facts["launch_line"] = int64_t{line->site->line};
  } else if (found.wait_in_launch) {
    finding.evidence.emplace_back("Several threads are in a launch, and one of them launched it:");
    for (const std::string& place : places) finding.evidence.push_back("  " + place);
  } else if (found.are_unseen) {
    finding.evidence.push_back(
        fmt::format("It was probably launched by {}.", fmt::join(places, ", or by ")));
    finding.evidence.emplace_back(
        "That is a guess: a thread that waits in a launch spins, and pyext could not stop the "
        "process to read its native frames.");
  } else if (process.launches_block) {
    finding.evidence.emplace_back("No thread is in a launch any longer.");
  } else {
    finding.evidence.push_back(
        fmt::format("The host does not wait for a kernel, so it may be past the launch{}.",
                    places.size() == 1 ? ". It is in " + places[0] : ""));
    finding.facts["command"] = command_to_find_launch(process.job);
    finding.remedy = "To find the Python line that launched the kernel, run: " +
                     command_to_find_launch(process.job);
  }
}

}  // namespace

void add_dump(const DumpContent& content, const DumpedProcess& process, ProcessStacks& stacks) {
  DeviceStack device = device_stack_of(content.focus);
  Finding finding = finding_of_kernel(content, device, process.dump);
  if (finding.kind != "gpu_idle" && !stacks.threads.empty()) {
    LaunchingThreads found;
    if (process.is_as_dumped) {
      found = find_launching_threads(stacks, process.launches_block);
      add_launch(found, process, stacks, finding);
    }
    device.host_is_in_launch = found.wait_in_launch && found.tids.size() == 1;
    auto host = stacks.threads.begin();
    if (!found.tids.empty())
      host = std::ranges::find(stacks.threads, found.tids[0], &ThreadStack::tid);
    host->device = std::move(device);
  }
  stacks.findings.insert(stacks.findings.begin(), std::move(finding));
}

ProcessStacks report_on_dump(const std::string& path) {
  DumpContent content;
  try {
    content = read_dump(File::open(path), kLongestReadingAlone);
  } catch (const Error& error) {
    throw Error("{} is the dump of a GPU, but {}", path, error.what());
  }
  DeviceStack device = device_stack_of(content.focus);
  ProcessStacks stacks{.findings = {finding_of_kernel(content, device, path)}};
  // `pyext run` saves that just after the driver has written the dump.
  const std::string beside = path + ".json";
  stacks.notes = {modified(beside) >= modified(path)
                      ? "For the Python frames, run: pyext merge " + shell::quoted(beside)
                      : "A GPU's dump holds no Python frames. `pyext run --cuda-core=small` saves "
                        "them beside it."};
  if (stacks.findings[0].kind != "gpu_idle")
    stacks.threads.emplace_back().device = std::move(device);
  return stacks;
}

}  // namespace pyext::cuda
