#include "apps/run/parking.h"

#include <sys/ptrace.h>

#include <utility>

#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"

namespace pyext::run {
namespace {

// Python takes about a second to shut down with a large framework loaded.
constexpr auto kLongestParking = std::chrono::seconds(5);

}  // namespace

void Parking::begin(int awaited, const std::vector<int>& pids) {
  if (pids.empty() || awaited_ != 0) return;
  awaited_ = awaited;
  pids_ = {pids.begin(), pids.end()};
  due_ = Clock::now() + kLongestParking;
}

bool Parking::keep(int tid) {
  if (awaited_ == 0 || !pids_.contains(procfs::process_of(tid))) return false;
  // The event would otherwise hide all later ones. If the thread has been killed meanwhile, this
  // takes the stop at its exit instead, which must not be kept.
  const auto event = wait_for_event(P_PID, tid, WSTOPPED | WNOHANG | __WALL);
  if (!event || (event->si_status & 0xff) != SIGTRAP || event->si_status >> 8 != PTRACE_EVENT_STOP)
    return false;
  threads_.insert(tid);
  return true;
}

std::set<int> Parking::end() {
  return std::exchange(*this, {}).threads_;
}

}  // namespace pyext::run
