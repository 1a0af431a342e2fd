#include "frontends/dap/threads.h"

#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {

void Threads::set_first_process(int pid) {
  first_pid_ = pid;
  known_[pid] = {pid, ""};
}

// For all threads of this one's process.
std::map<int, std::string> Threads::read_names(int tid) {
  std::map<int, std::string> names;
  try {
    services_.driver.select_thread(tid);
    services_.with_context([&](Context& context) {
      for (const ThreadStack& thread :
           context.stop().read_stacks({std::nullopt, Detail::kNames, false}).threads)
        names[thread.tid] = thread.name;
    });
  } catch (const Error& error) {
    log::failure("read the names of threads", error);
  }
  return names;
}

void Threads::refresh(bool renews_names) {
  std::map<int, Known> now;
  std::map<int, std::map<int, std::string>> names;  // by the pid
  for (const auto& [pid, tid] : services_.driver.threads()) {
    const auto before = known_.find(tid);
    if (before != known_.end() && !renews_names) {
      now.insert(*before);
      continue;
    }
    if (!names.contains(pid)) names[pid] = read_names(tid);
    now[tid] = {pid, names[pid][tid]};
  }
  const std::scoped_lock lock(mutex_);
  known_ = std::move(now);
}

int Threads::process_of(int tid) {
  for (const DebuggedThread& each : services_.driver.threads()) {
    if (each.tid == tid) return each.pid;
  }
  throw Error("there is no thread {}. It may have ended.", tid);
}

void Threads::on_worker_started(int number, int pid) {
  if (!workers_.emplace(number, pid).second) return;
  if (!std::exchange(has_had_worker_, true))
    services_.print(
        "Workers are debugged too, which slows their start. \"subProcess\": false leaves them "
        "alone.\n");
  {
    const std::scoped_lock lock(mutex_);
    known_[pid] = {pid, ""};
  }
  services_.link.send(event("thread", {{"reason", "started"}, {"threadId", pid}}));
}

int Threads::on_worker_ended(int number) {
  const auto worker = workers_.extract(number);
  if (!worker) return 0;
  const int pid = worker.mapped();
  std::vector<int> ended;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [tid, thread] : known_) {
      if (thread.pid == pid) ended.push_back(tid);
    }
    for (const int tid : ended) known_.erase(tid);
  }
  for (const int tid : ended)
    services_.link.send(event("thread", {{"reason", "exited"}, {"threadId", tid}}));
  return pid;
}

Json Threads::list() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::tuple<bool, int, bool, int>, std::string> ordered;
  for (const auto& [tid, thread] : known_) {
    const bool is_main = tid == thread.pid;
    std::string name = printable(thread.name);
    if (name.empty()) name = is_main ? "MainThread" : "Thread";
    if (!is_main) name += fmt::format(" ({})", tid);
    if (thread.pid != first_pid_) name = fmt::format("Worker {}: {}", thread.pid, name);
    ordered[{thread.pid != first_pid_, thread.pid, !is_main, tid}] = name;
  }
  Json threads = Json::array();
  for (const auto& [order, name] : ordered)
    threads.push_back({{"id", std::get<3>(order)}, {"name", name}});
  return {{"threads", threads}};
}

}  // namespace pyext::dap
