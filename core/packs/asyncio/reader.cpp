#include "packs/asyncio/reader.h"

#include <algorithm>
#include <map>

#include "inspect/cpython/dicts.h"
#include "packs/asyncio/deadlocks.h"
#include "packs/asyncio/registry.h"
#include "packs/asyncio/waits.h"
#include "support/best_effort.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::asyncio {
namespace {

struct User {
  Object module;  // asyncio.tasks
  std::vector<Registry::ThreadOfPython> threads;
};

// The interpreters that have imported asyncio.
std::map<Address, User> find_users(const cpython::Python& python, const Capture& capture) {
  std::map<Address, User> users;
  try {
    for (const CapturedThread& thread : capture.threads) {
      for (const PythonStack& stack : thread.python) {
        const auto interpreter = python.read(stack.state, python.layout.thread.interpreter);
        const auto [user, is_new] = users.try_emplace(interpreter);
        if (is_new)
          user->second.module = cpython::find_module(python, interpreter, "asyncio.tasks");
        user->second.threads.push_back({&thread, stack.state});
      }
    }
  } catch (const ReadError& error) {
    log::failure("look for the module asyncio", error);
  }
  std::erase_if(users, [](const auto& each) { return !each.second.module; });
  return users;
}

// Returns false if no thread has the task's outermost frame.
bool name_on_its_thread(const Task& task, Capture& capture) {
  if (task.stack.frames.empty()) return false;
  for (CapturedThread& thread : capture.threads) {
    for (PythonStack& stack : thread.python) {
      const std::vector<cpython::Frame>& frames = stack.chain.frames;
      const auto found =
          std::ranges::find(frames, task.stack.frames.back().address, &cpython::Frame::address);
      if (found == frames.end()) continue;
      const std::string& name = task.stack.name;
      stack.annotate(static_cast<size_t>(found - frames.begin()),
                     {"task", name.empty() ? "task" : fmt::format("task \"{}\"", name)});
      return true;
    }
  }
  return false;
}

class TaskList {
 public:
  TaskList(cpython::Types& types, Futures& futures, Capture& capture)
      : types_(types), futures_(futures), capture_(capture), frames_(types.python()) {}

  void add(Registry& registry) {
    tasks_.reserve(tasks_.size() + registry.tasks().size());
    for (const Object object : registry.tasks()) {
      check_interrupt();
      try {
        add(registry, object);
      } catch (const ReadError& error) {
        if (unreadable_++ == 0) first_error_ = error.what();
      }
    }
  }

  std::vector<Task> finish() && {
    if (unreadable_ > 0) {
      capture_.notes.push_back(fmt::format("pyext could not read {}: {}",
                                           count_of(unreadable_, "asyncio task"), first_error_));
    }
    Waits waits(types_, futures_, tasks_);
    for (Task& task : tasks_) {
      check_interrupt();
      if (task.state == cpython::Generator::State::kRunning) continue;
      try {
        waits.explain(task);
      } catch (const Error& error) {
        log::failure("tell what a task waits for", error);
        task.has_other_way_out = true;
      }
    }
    return std::move(tasks_);
  }

 private:
  void add(Registry& registry, Object object) {
    const std::optional<Future> future = futures_.read(object);
    if (!future || !future->is_pending) return;
    Task task{*future,
              {.kind = "task",
               .name = futures_.name_of(*future),
               .tid = registry.thread_of(future->loop),
               .id = object}};
    constexpr size_t kMostFramesInAll = 2'000'000;
    if (frames_read_ > kMostFramesInAll)
      throw ReadError(object, "the tasks have too many frames in all");
    read_await_chain(types_, frames_, task);
    frames_read_ += task.stack.frames.size() + (task.stack.why_cut.empty() ? 0 : kLongestChain);
    if (task.state == cpython::Generator::State::kRunning) {
      if (name_on_its_thread(task, capture_)) return;
      task.stack.why_cut = "it is in a call, but its thread has switched to another stack";
    }
    tasks_.push_back(std::move(task));
  }

  cpython::Types& types_;
  Futures& futures_;
  Capture& capture_;
  cpython::FrameReader frames_;
  std::vector<Task> tasks_;
  size_t frames_read_ = 0;
  size_t unreadable_ = 0;
  std::string first_error_;
};

}  // namespace

std::vector<SuspendedFrames> Reader::suspended_stacks(Capture& capture) {
  deadlocks_.clear();
  if (!values_.has_python() || values_.types().python().layout.minor < 8) return {};
  cpython::Types& types = values_.types();
  Futures futures(types);
  TaskList list(types, futures, capture);
  for (auto& [interpreter, user] : find_users(types.python(), capture)) {
    Registry registry(values_.process(), types, futures, user.module,
                      Remote<cpython::InterpreterState>(interpreter), std::move(user.threads),
                      capture.notes);
    list.add(registry);
  }
  std::vector<Task> tasks = std::move(list).finish();
  best_effort("look for a deadlock among asyncio tasks", capture.notes,
              [&] { deadlocks_ = find_deadlocks(types, futures, tasks); });
  for (Finding& each : deadlocks_)
    each.is_guess = each.is_guess || !values_.process().target().stands_still();
  std::vector<SuspendedFrames> stacks;
  stacks.reserve(tasks.size());
  for (Task& task : tasks) stacks.push_back(std::move(task.stack));
  return stacks;
}

}  // namespace pyext::asyncio
