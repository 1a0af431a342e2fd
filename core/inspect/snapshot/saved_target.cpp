#include "inspect/snapshot/saved_target.h"

#include <cstring>

#include "support/interrupt.h"
#include "support/log.h"

namespace pyext::snapshot {
namespace {

class NoFiles final : public TargetFiles {
 protected:
  std::vector<User> users() override { return {}; }
  std::vector<Place> places(const std::string& /*path*/) override { return {}; }
  std::vector<File> open_loaded(const Module& /*module*/) override { return {}; }
};

}  // namespace

SavedTarget::SavedTarget(const SavedProcess& process)
    : saved_(process), files_(std::make_unique<NoFiles>()) {
  answers() = Answers(process.answers, [this] { has_missed_ = true; });
  for (const SavedThread& each : process.threads) threads_[each.thread.tid] = &each;
}

size_t SavedTarget::read(Address address, std::span<std::byte> out) {
  check_interrupt();
  size_t count = 0;
  const auto& pieces = saved_.memory.pieces;
  if (const auto next = pieces.upper_bound(address); next != pieces.begin()) {
    const auto& [start, bytes] = *std::prev(next);
    const uint64_t offset = address.value() - start.value();
    count = offset < bytes.size() ? std::min(out.size(), bytes.size() - offset) : 0;
    if (count > 0) std::memcpy(out.data(), &bytes[offset], count);
  }
  if (count < out.size() && is_unsaved(address + count)) {
    log::debug("the snapshot lacks the memory at {}", hex(address + count));
    has_missed_ = true;
  }
  return count;
}

bool SavedTarget::is_unsaved(Address address) {
  const Address page = address - (address.value() % kSavedPageSize);
  return page && !std::ranges::binary_search(saved_.memory.absent_pages, page);
}

std::vector<Thread> SavedTarget::threads() {
  std::vector<Thread> threads(saved_.threads.size());
  std::ranges::transform(saved_.threads, threads.begin(), &SavedThread::thread);
  return threads;
}

int SavedTarget::own_thread_id(int tid) {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? tid : found->second->own_id;
}

Registers SavedTarget::registers(int tid) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) throw Error("the snapshot has no thread {}", tid);
  const SavedThread& thread = *found->second;
  if (!thread.registers) throw Error(thread.problem);
  return *thread.registers;
}

const SavedLibrary* SavedTarget::saved_library(Address start) {
  const auto found = saved_.libraries.find(start);
  if (found != saved_.libraries.end()) return &found->second;
  has_missed_ = true;
  return nullptr;
}

}  // namespace pyext::snapshot
