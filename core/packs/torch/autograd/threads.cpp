#include "packs/torch/autograd/threads.h"

#include <algorithm>
#include <map>

#include "inspect/symbols/loader.h"
#include "support/log.h"

namespace pyext::autograd {
namespace {

constexpr std::string_view kEngineLibrary = "libtorch_cpu.so";
constexpr size_t kMostWords = size_t{1} << 17;  // of a frame, or of the thread-local block

enum class Role : uint8_t { kOther, kExecute, kLoop, kEvaluate };

// All three are exported, so this works without .symtab. Their parameters differ between releases.
Role role_of(std::string_view symbol) {
  if (symbol.starts_with("_ZN5torch8autograd6Engine7executeE")) return Role::kExecute;
  if (symbol.starts_with("_ZN5torch8autograd6Engine11thread_mainE")) return Role::kLoop;
  if (symbol.starts_with("_ZN5torch8autograd6Engine17evaluate_functionE")) return Role::kEvaluate;
  return Role::kOther;
}

std::unordered_map<Address, Role> find_roles(Library& engine, const Capture& capture) {
  std::vector<uint64_t> addresses;
  for (const CapturedThread& thread : capture.threads) {
    for (const NativeFrame& frame : thread.native.frames) {
      if (engine.range().contains(frame.pc))
        addresses.push_back(engine.link_address(frame.instruction()));
    }
  }
  std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
  const std::vector<Symbol> symbols = engine.binary()->exported_functions_at(addresses);
  std::unordered_map<Address, Role> roles;
  for (size_t i = 0; i < addresses.size(); ++i) {
    const Role role = role_of(symbols[i].name);
    if (role != Role::kOther) roles[engine.load_address(addresses[i])] = role;
  }
  return roles;
}

// The engine's variables have no symbols, so they are recognised by what they point to.
class Finder {
 public:
  Finder(Process& process, Reader& reader, Library& engine, const Capture& capture)
      : process_(process), reader_(reader), engine_(engine), roles_(find_roles(engine, capture)) {}

  EngineThread look_at(const CapturedThread& captured) {
    const std::vector<NativeFrame>& frames = captured.native.frames;
    EngineThread thread;
    const bool in_engine = std::ranges::any_of(
        frames, [&](const NativeFrame& frame) { return role(frame) != Role::kOther; });
    if (!in_engine && captured.native.is_whole()) return thread;

    const Current current = read_thread_locals(captured.registers);
    thread.queue = current.queue;
    if (current.graph_task) thread.current = reader_.graph_task(current.graph_task);
    thread.whole = captured.native.is_whole();
    for (size_t i = frames.size(); i-- > 0;) {
      if (role(frames[i]) == Role::kExecute) add_call(frames[i], thread);
      if (i > 0 && role(frames[i]) == Role::kLoop && role(frames[i - 1]) == Role::kEvaluate) {
        const Address outer =
            thread.runs.empty() ? Address() : thread.runs.back().task.node.address;
        if (auto task = task_in(frames[i], outer)) thread.runs.push_back({std::move(*task), i - 1});
      }
    }
    const auto is_current = [&](const EngineThread::Run& run) {
      return run.task.node.address == current.node;
    };
    if (current.node && thread.current && std::ranges::none_of(thread.runs, is_current)) {
      thread.runs.push_back({{Task::Kind::kNode, reader_.node(current.node), thread.current}, {}});
    }
    std::ranges::reverse(thread.runs);
    std::ranges::reverse(thread.calls);
    return thread;
  }

 private:
  struct Current {
    Address queue;
    Address graph_task;
    Address node;
  };

  Role role(const NativeFrame& frame) const {
    const auto found = roles_.find(frame.instruction());
    return found == roles_.end() ? Role::kOther : found->second;
  }

  Current read_thread_locals(const Registers& registers) {
    if (!locals_) locals_.emplace(process_, engine_);
    const std::vector<Address> words =
        reader_.memory().words(locals_->block(registers), kMostWords);
    Current current;
    for (size_t i = 0; i < words.size(); ++i) {
      if (!words[i] || words[i].value() % kWord != 0) continue;
      const libstdcxx::SharedPointer pointer{words[i],
                                             i + 1 < words.size() ? words[i + 1] : Address()};
      if (reader_.holds(pointer, "ReadyQueue")) current.queue = words[i];
      if (reader_.holds(pointer, "GraphTask")) current.graph_task = words[i];
      if (reader_.is_node(words[i])) current.node = words[i];
    }
    return current;
  }

  // The places in a frame that hold a pointer to a living graph task, and that task.
  std::map<Address, Address> graph_tasks_in(const NativeFrame& frame) {
    const std::vector<Address> words = reader_.memory().words({frame.sp, frame.end}, kMostWords);
    std::map<Address, Address> found;
    for (size_t i = 0; i + 1 < words.size(); ++i) {
      if (reader_.holds({words[i], words[i + 1]}, "GraphTask"))
        found[frame.sp + (i * kWord)] = words[i];
    }
    return found;
  }

  // A frame also holds what earlier calls left on the stack. Its own graph task uses the thread's
  // queue, and is the oldest that no frame further out has made.
  void add_call(const NativeFrame& frame, EngineThread& thread) {
    std::optional<GraphTask> own;
    for (const auto& [place, address] : graph_tasks_in(frame)) {
      const GraphTask found = reader_.graph_task(address);
      if (thread.queue && found.queue != thread.queue) continue;
      if (!thread.calls.empty() && found.id <= thread.calls.back().graph_task.id) continue;
      if (!own || found.id < own->id) own = found;
    }
    if (own) thread.calls.push_back({*own, frame.sp});
  }

  // The loop keeps the task that it has popped in its frame, and near it the node that was running
  // before, which is `outer`.
  std::optional<Task> task_in(const NativeFrame& loop, Address outer) {
    std::optional<Task> found;
    for (const auto& [place, address] : graph_tasks_in(loop)) {
      try {
        Task task =
            reader_.task(place - static_cast<uint64_t>(reader_.layout().task.graph_task.offset));
        if (task.kind == Task::Kind::kNode && (!found || found->node.address == outer))
          found = std::move(task);
      } catch (const ReadError& error) {
        log::trace("a word of a worker's frame is not a task: {}", error.what());
      }
    }
    return found;
  }

  Process& process_;
  Reader& reader_;
  Library& engine_;
  std::unordered_map<Address, Role> roles_;
  std::optional<ThreadLocals> locals_;
};

const EngineThread::Call* call_of(const EngineThread& thread, const Task& task) {
  for (const EngineThread::Call& call : thread.calls) {
    if (task.graph_task && call.graph_task.address == task.graph_task->address) return &call;
  }
  return nullptr;
}

// A thread's part in the engine is among its thread-local variables.
void mark_threads_without_locals(Process& process, Capture& capture) {
  const Library* engine = process.libraries().named(kEngineLibrary);
  if (!engine) return;
  const auto in_engine = [range = engine->range()](Address pc) { return range.contains(pc); };
  for (CapturedThread& thread : capture.threads) {
    if (thread.registers.thread_pointer()) continue;
    if (std::ranges::any_of(thread.native.frames, in_engine, &NativeFrame::pc) ||
        std::ranges::any_of(process.memory().words(thread.not_unwound, kMostWords), in_engine))
      thread.needs_all_registers = true;
  }
}

}  // namespace

std::vector<EngineThread> find_engine_threads(Process& process, Reader& reader,
                                              const Capture& capture) {
  Library* engine = process.libraries().named(kEngineLibrary);
  if (!engine)
    throw Error("the autograd engine is not in a libtorch_cpu.so, so pyext cannot find it.");
  if (!engine->has_symbols()) throw Error("for {}, {}", engine->path(), engine->problem());
  Finder finder(process, reader, *engine, capture);
  std::vector<EngineThread> threads;
  for (size_t i = 0; i < capture.threads.size(); ++i) {
    EngineThread thread;
    try {
      thread = finder.look_at(capture.threads[i]);
    } catch (const ReadError& error) {
      log::failure("tell what a thread does in the engine", error);
      threads.push_back({.position = i, .whole = false});
      continue;
    }
    thread.position = i;
    if (thread.queue || !thread.runs.empty() || !thread.calls.empty())
      threads.push_back(std::move(thread));
  }
  return threads;
}

void annotate_threads(Process& process, Reader& reader, Capture& capture) {
  mark_threads_without_locals(process, capture);
  std::vector<EngineThread> threads;
  try {
    threads = find_engine_threads(process, reader, capture);
  } catch (const Error& error) {
    log::failure("find the engine's threads", error);
    return;  // The stack is right without labels, and autograd-queue says what is missing.
  }
  for (const EngineThread& thread : threads) {
    CapturedThread& captured = capture.threads[thread.position];
    for (const EngineThread::Run& run : thread.runs) {
      if (run.frame)
        captured.annotations[*run.frame].push_back(
            {std::string(kNodeAnnotation), run.task.node.label()});
      if (captured.delegated_call || call_of(thread, run.task)) continue;
      DelegatedCall delegated_call{"backward()"};
      for (const EngineThread& other : threads) {
        if (const EngineThread::Call* call = call_of(other, run.task)) {
          delegated_call.tid = capture.threads[other.position].thread.tid;
          delegated_call.sp = call->sp;
        }
      }
      captured.delegated_call = delegated_call;
    }
  }
}

}  // namespace pyext::autograd
