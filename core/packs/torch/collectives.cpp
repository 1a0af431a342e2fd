#include "packs/torch/collectives.h"

#include <algorithm>
#include <cctype>

#include "inspect/diagnose/evidence.h"
#include "packs/torch/reader.h"

namespace pyext::torch {
namespace {

using diagnose::futex_wait;
using diagnose::innermost_python;
using diagnose::native_frame;

class CollectiveFinder {
 public:
  explicit CollectiveFinder(Stop& stop)
      : process_(stop.process()), rtti_(stop.values().reader<Reader>().tensors().rtti()) {}

  // The thread sleeps on a condition variable within the object.
  Address awaited_by(const ThreadStack& thread) {
    constexpr uint64_t kFurthest = 160;
    const auto futex = futex_wait(process_, thread, false);
    for (uint64_t back = 0; futex && back < kFurthest; back += kWord) {
      const Address object((futex->word.value() - back) / kWord * kWord);
      if (is_work(object)) return object;
    }
    return {};
  }

  // DDP waits for a future instead, while one of gloo's threads runs the work.
  Address oldest_running(const ProcessStacks& stacks) {
    Address oldest;
    for (const ThreadStack& thread : stacks.threads) {
      const Frame* loop = native_frame(thread, "c10d::ProcessGroupGloo::runLoop");
      const auto in_gloo = [](const Frame& frame) {
        return frame.site->function.starts_with("gloo::");
      };
      if (!loop || loop == &thread.frames.back() || std::ranges::none_of(thread.frames, in_gloo))
        continue;
      for (const Address word : process_.memory().words({loop->sp, loop[1].sp}, 1024)) {
        if (is_work(word) && (!oldest || sequence(word) < sequence(oldest))) oldest = word;
      }
    }
    return oldest;
  }

  std::optional<uint64_t> sequence(Address work) {
    Library* library = process_.libraries().named("libtorch_cpu.so");
    for (const std::string_view kind : {"AsyncWork", "SendWork", "RecvWork"}) {
      if (!library || !rtti_.type_of(work).is_a(fmt::format("c10d::ProcessGroupGloo::{}", kind)))
        continue;
      const auto getter = library->find_exported(
          fmt::format("_ZNK4c10d16ProcessGroupGloo{}{}17getSequencenumberEv", kind.size(), kind));
      if (getter) return process_.architecture().getter_result(process_.memory(), *getter, work);
    }
    return std::nullopt;
  }

  // As torch.distributed spells it: "all_reduce" for AsyncAllreduceWork.
  std::string name(Address work) {
    std::string type = rtti_.type_of(work).name;
    type = type.substr(0, type.find('<'));
    std::string_view bare = std::string_view(type).substr(type.rfind(':') + 1);
    if (bare.starts_with("Async")) bare.remove_prefix(std::string_view("Async").size());
    std::string text;
    for (const char c : bare.substr(0, std::min(bare.find("CUDA"), bare.find("Work")))) {
      if (std::isupper(static_cast<unsigned char>(c)) && !text.empty()) text += '_';
      text += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      if (text == "all" || text == "all_to") text += '_';
    }
    return text;
  }

 private:
  bool is_work(Address address) { return rtti_.type_of(address).is_a("c10d::Work"); }

  Process& process_;
  Rtti& rtti_;
};

// What the user called: the outermost of the innermost frames of torch.distributed's own.
std::string called_collective(const ThreadStack& thread) {
  std::string name;
  for (const Frame& frame : thread.frames) {
    if (!frame.python || frame.site->file.ends_with("torch/distributed/c10d_logger.py")) continue;
    if (!frame.site->file.ends_with("torch/distributed/distributed_c10d.py")) break;
    name = frame.site->function;
  }
  return name;
}

}  // namespace

void read_collective(Stop& stop, const ProcessStacks& stacks, JobRole& role) {
  if (!stop.process().libraries().named("libtorch_cpu.so")) return;
  CollectiveFinder finder(stop);
  for (const ThreadStack& thread : stacks.threads) {
    if (!innermost_python(thread)) continue;
    const std::string called = called_collective(thread);
    Address work = native_frame(thread, "c10d::Work::wait") ? finder.awaited_by(thread) : Address();
    if (!work && (!called.empty() || native_frame(thread, "c10d::Reducer::finalize_backward")))
      work = finder.oldest_running(stacks);
    if (called.empty() && !work) continue;
    role.collective = called.empty() ? finder.name(work) : called;
    if (work) role.sequence = finder.sequence(work);
    return;
  }
}

}  // namespace pyext::torch
