#include "packs/torch/distributed/threads.h"

#include <linux/futex.h>

#include <algorithm>
#include <array>

#include "inspect/diagnose/evidence.h"
#include "inspect/stack/library_path.h"
#include "support/log.h"

namespace pyext::torch::distributed {
namespace {

void drop_inherited(std::vector<cpython::Frame>& frames) {
  const auto launcher = std::ranges::find_if(frames, [](const cpython::Frame& frame) {
    return is_fork_launcher(frame.code->function, frame.code->file);
  });
  frames.erase(launcher, frames.end());
}

std::vector<cpython::Frame> python_frames_of(const CapturedThread& thread) {
  std::vector<cpython::Frame> frames;
  for (const PythonStack& stack : thread.python)
    frames.insert(frames.end(), stack.chain.frames.begin(), stack.chain.frames.end());
  drop_inherited(frames);
  return frames;
}

std::vector<cpython::Frame> python_frames_of(const std::vector<Frame>& merged) {
  std::vector<cpython::Frame> frames;
  for (const Frame& frame : merged) {
    if (frame.python) frames.push_back(*frame.python);
  }
  drop_inherited(frames);
  return frames;
}

std::optional<diagnose::FutexWait> futex_of(Process& process, const RankThread& thread) {
  ThreadStack stack;
  stack.registers = thread.registers;
  return diagnose::futex_wait(process, stack, false);
}

}  // namespace

std::vector<RankThread> rank_threads(const Capture& capture, int pid) {
  std::vector<RankThread> threads;
  for (const CapturedThread& each : capture.threads) {
    RankThread thread{each.thread.tid == pid, each.registers, each.pthread, python_frames_of(each)};
    thread.tid = each.thread.tid;
    if (const int tid = each.delegated_call ? each.delegated_call->tid : 0) {
      const auto caller = std::ranges::find_if(
          capture.threads, [&](const CapturedThread& other) { return other.thread.tid == tid; });
      if (caller != capture.threads.end()) thread.caller_frames = python_frames_of(*caller);
    }
    threads.push_back(std::move(thread));
  }
  std::ranges::stable_partition(threads, &RankThread::is_main);
  return threads;
}

std::vector<RankThread> rank_threads(const ProcessStacks& stacks) {
  std::vector<RankThread> threads;
  for (const ThreadStack& each : stacks.threads) {
    threads.push_back(
        {each.tid == stacks.pid, each.registers, each.pthread, python_frames_of(each.frames)});
    threads.back().tid = each.tid;
    if (each.caller) threads.back().caller_frames = python_frames_of(each.caller->frames);
  }
  std::ranges::stable_partition(threads, &RankThread::is_main);
  return threads;
}

const cpython::Frame* find_frame(const RankThread& thread, std::string_view function,
                                 std::string_view file) {
  const auto found = std::ranges::find_if(thread.frames, [&](const cpython::Frame& frame) {
    const std::string_view name = frame.code->function;
    return name.substr(name.rfind('.') + 1) == function && frame.code->file.ends_with(file);
  });
  return found == thread.frames.end() ? nullptr : &*found;
}

SourcePlace place_of(const RankThread& thread) {
  const auto place = [](const cpython::Frame& frame) {
    return SourcePlace{frame.code->function, frame.code->file, frame.line};
  };
  for (const auto* frames : {&thread.frames, &thread.caller_frames}) {
    for (const cpython::Frame& frame : *frames) {
      if (is_own_file(frame.code->file)) return place(frame);
    }
  }
  if (!thread.frames.empty()) return place(thread.frames.front());
  return thread.caller_frames.empty() ? SourcePlace() : place(thread.caller_frames.front());
}

bool is_in_system_call(Process& process, const RankThread& thread) {
  const Address pc = thread.registers.pc();
  return pc && process.architecture().is_at_system_call(process.memory(), pc);
}

bool sleeps_on_futex(Process& process, const RankThread& thread) {
  return futex_of(process, thread).has_value();
}

bool is_in_same_call(Target& target, const RankThread& thread) {
  try {
    const Registers now = target.registers(thread.tid);
    return now.pc() == thread.registers.pc() && now.sp() == thread.registers.sp() &&
           now.system_call_argument(0) == thread.registers.system_call_argument(0);
  } catch (const Error& error) {
    log::trace("thread {} has left its wait: {}", thread.tid, error.what());
    return false;
  }
}

std::optional<Condition> awaited_condition(Process& process, Rtti& rtti, const RankThread& thread) {
  // Each of these is larger than `reach`, and has its condition variables before that offset.
  struct Known {
    std::string_view type;
    Condition::Owner owner;
    uint64_t reach;
  };
  constexpr auto kKnown = std::to_array<Known>({
      {"c10d::Work", Condition::Owner::kWork, 128},
      {"c10::ivalue::Future", Condition::Owner::kFuture, 136},
      {"gloo::transport::UnboundBuffer", Condition::Owner::kBuffer, 184},
  });
  const auto futex = futex_of(process, thread);
  if (!futex || futex->is_plain) return std::nullopt;
  for (uint64_t back = kWord; back < kKnown.back().reach; back += kWord) {
    const Address object((futex->word.value() / kWord * kWord) - back);
    const DynamicType& type = rtti.type_of(object);
    for (const Known& known : kKnown) {
      if (back < known.reach && type.is_a(known.type)) return Condition{known.owner, object};
    }
  }
  return std::nullopt;
}

std::vector<Address> innermost_words(Memory& memory, const RankThread& thread, size_t count) {
  const Address sp = thread.registers.sp();
  return memory.words({sp, sp + (count * kWord)}, count);
}

std::optional<double> start_of_wait(Process& process, const RankThread& thread,
                                    int64_t timeout_ms) {
  constexpr size_t kWordsOfWait = 160;  // to the end of gloo's own frame
  const auto futex = futex_of(process, thread);
  const auto operation = thread.registers.system_call_argument(1);
  const Address timespec = thread.registers.system_call_argument(3).value_or(Address());
  if (!futex || futex->is_plain || !operation || !timespec || timeout_ms <= 0) return std::nullopt;
  // gloo keeps the timeout for its error message.
  const std::vector<Address> words = innermost_words(process.memory(), thread, kWordsOfWait);
  if (std::ranges::count(words, Address(static_cast<uint64_t>(timeout_ms))) == 0)
    return std::nullopt;
  const auto [seconds, nanoseconds] = process.memory().read<std::array<int64_t, 2>>(timespec);
  const double start = static_cast<double>(seconds) + (static_cast<double>(nanoseconds) / 1e9) -
                       (static_cast<double>(timeout_ms) / 1e3);
  if ((operation->value() & FUTEX_CLOCK_REALTIME) != 0) return start;
  const std::optional<Clocks> now = process.target().clocks();
  if (!now || !now->monotonic) return std::nullopt;
  const double age = *now->monotonic - start;
  if (age < 0 || start < 0) return std::nullopt;
  return now->wall - age;
}

// In every release, the operand of an instruction that calls is the number of arguments.
bool calls_without_arguments(const cpython::Python& python, const cpython::Frame& frame) {
  const cpython::Layout& layout = python.layout;
  const Address instruction =
      layout.frame.instruction
          ? python.read(frame.address, layout.frame.instruction)
          : layout.bytes.data.in(python.read(frame.code->address, layout.code.bytecode_object)) +
                static_cast<uint64_t>(
                    cpython::instruction_offset(python, frame.address, frame.code->address));
  return python.memory.read<uint8_t>(instruction + 1) == 0;
}

}  // namespace pyext::torch::distributed
