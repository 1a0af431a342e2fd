#include "packs/torch/autograd/engine.h"

#include <algorithm>
#include <map>

#include "packs/torch/autograd/threads.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::autograd {
namespace {

constexpr size_t kMostDevices = 1024;
constexpr size_t kMostStaticWords = size_t{1} << 23;

// The engine is a static variable without a symbol.
Address engine_in(Library* library, Reader& reader) {
  const Elf64_Shdr* statics =
      library && library->binary() ? library->binary()->elf().section(".bss") : nullptr;
  if (!statics) return {};
  const Address start = library->load_address(statics->sh_addr);
  const std::vector<Address> words =
      reader.memory().words({start, start + statics->sh_size}, kMostStaticWords);
  for (size_t i = 0; i < words.size(); ++i) {
    const Address place = start + (i * sizeof(Address));
    if (library->range().contains(words[i]) &&
        reader.rtti().type_of(place).is_a("torch::autograd::Engine")) {
      return place;
    }
  }
  return {};
}

class StateReader {
 public:
  StateReader(Process& process, Reader& reader, const Capture& capture)
      : process_(process),
        reader_(reader),
        capture_(capture),
        threads_(find_engine_threads(process, reader, capture)) {}

  State read() {
    for (const EngineThread& thread : threads_) add_thread(thread);
    if (graph_tasks_.empty()) return std::move(state_);

    const std::vector<Address> devices = device_queues();
    for (auto& [id, graph_task] : graph_tasks_) {
      // A backward that a device's thread starts uses that device's queue for the CPU too.
      if (std::ranges::count(devices, graph_task.queue) > 0) continue;
      if (graph_task.caller.tid == 0) graph_task.caller = thread_of(graph_task.queue);
      add_queue(graph_task.queue, std::nullopt, graph_task.caller);
    }
    for (size_t i = 0; i < devices.size(); ++i) add_queue(devices[i], i, thread_of(devices[i]));
    for (const auto& [id, graph_task] : graph_tasks_) add_waiting(graph_task);
    return std::move(state_);
  }

 private:
  void add_thread(const EngineThread& thread) {
    const Thread& identity = capture_.threads[thread.position].thread;
    for (const EngineThread::Call& call : thread.calls) {
      (graph_tasks_[call.graph_task.id] = call.graph_task).caller = identity;
    }
    if (thread.current) graph_tasks_.try_emplace(thread.current->id, *thread.current);
    if (!thread.whole && (thread.current || !thread.queue)) {
      state_.notes.push_back(fmt::format(
          "The stack of thread {} cannot be read whole, so nodes that it runs may be missing.",
          identity.tid));
    }
    if (thread.runs.empty()) return;
    Running& running = state_.running.emplace_back(Running{identity});
    for (const EngineThread::Run& run : thread.runs) {
      running.tasks.push_back(run.task);
      count(run.task);
    }
  }

  std::vector<Address> device_queues() {
    // With Python, the engine in libtorch_cpu may exist as well, and is not used.
    Address engine = engine_in(process_.libraries().named("libtorch_python.so"), reader_);
    if (!engine) engine = engine_in(process_.libraries().named("libtorch_cpu.so"), reader_);
    std::vector<Address> queues;
    try {
      const libstdcxx::StdVector list =
          reader_.memory().read(Remote<torch::Engine>(engine), reader_.layout().device_queues);
      for (const libstdcxx::SharedPointer& queue :
           reader_.memory().read_array<libstdcxx::SharedPointer>(
               list.begin, list.size(sizeof(libstdcxx::SharedPointer), kMostDevices))) {
        queues.push_back(queue.object);
      }
    } catch (const ReadError& error) {
      log::failure("read the device queues", error);
      state_.notes.emplace_back("The engine's list of device queues cannot be read.");
    }
    return queues;
  }

  void add_queue(Address address, std::optional<size_t> device, Thread thread) {
    if (std::ranges::count(state_.queues, address, &Queue::address) > 0) return;
    Queue queue{address};
    try {
      queue = reader_.queue(address);
    } catch (const ReadError& error) {
      queue.problems.emplace_back(error.what());
    }
    for (const Task& task : queue.tasks) count(task);
    queue.device = device;
    queue.thread = std::move(thread);
    state_.queues.push_back(std::move(queue));
  }

  void count(const Task& task) {
    if (!task.graph_task) return;
    graph_tasks_.try_emplace(task.graph_task->id, *task.graph_task);
    ++tasks_found_[task.graph_task->id];
  }

  Thread thread_of(Address queue) const {
    const auto popper = std::ranges::find(threads_, queue, &EngineThread::queue);
    return popper == threads_.end() ? Thread{} : capture_.threads[popper->position].thread;
  }

  void add_waiting(const GraphTask& graph_task) {
    Waiting waiting{graph_task};
    try {
      waiting = reader_.waiting(graph_task);
    } catch (const ReadError& error) {
      waiting.problems.emplace_back(error.what());
    }
    const uint64_t found = tasks_found_[graph_task.id];
    if (waiting.problems.empty() && found < graph_task.outstanding) {
      waiting.problems.push_back(fmt::format(
          "Not shown: {} that a thread has just popped or finished, or that cannot be read.",
          count_of(graph_task.outstanding - found, "task")));
    }
    state_.waiting.push_back(std::move(waiting));
  }

  Process& process_;
  Reader& reader_;
  const Capture& capture_;
  std::vector<EngineThread> threads_;
  std::map<uint64_t, GraphTask> graph_tasks_;
  std::map<uint64_t, uint64_t> tasks_found_;
  State state_;
};

}  // namespace

State read_state(Process& process, Reader& reader, const Capture& capture) {
  return StateReader(process, reader, capture).read();
}

}  // namespace pyext::autograd
