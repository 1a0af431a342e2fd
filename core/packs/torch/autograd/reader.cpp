#include "packs/torch/autograd/reader.h"

#include <algorithm>
#include <climits>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/objects.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::autograd {
namespace {

constexpr size_t kMostGradients = 1024;  // that are read of one task
constexpr size_t kInnermostFrames = 64;  // of a forward traceback

// torch's own order: a task whose graph task has ended counts as the deepest.
auto priority(const Task& task) {
  const bool node = task.kind == Task::Kind::kNode;
  const int depth = task.graph_task ? task.graph_task->depth : INT_MAX;
  return std::tuple(task.kind, node ? depth : 0, task.node.sequence_nr);
}

// Which of two equal tasks comes first depends on their places in the heap, so it is popped as
// libstdc++ will pop it.
void pop_all(std::vector<Task>& heap) {
  for (auto end = heap.end(); end != heap.begin(); --end) {
    check_interrupt();
    std::pop_heap(heap.begin(), end,
                  [](const Task& a, const Task& b) { return priority(a) < priority(b); });
  }
  std::ranges::reverse(heap);
}

}  // namespace

const torch::EngineLayout& Reader::layout() {
  const std::optional<torch::EngineLayout>& engine = tensors_.layout().engine;
  if (engine) return *engine;
  throw Error(
      "this torch's layout does not describe its autograd engine; make it again with `pyext layout "
      "PYTHON`");
}

bool Reader::holds(libstdcxx::SharedPointer pointer, std::string_view type) {
  return pointer.is_in_place() && pointer.is_alive(memory()) &&
         rtti()
             .type_of(pointer.control)
             .name.starts_with(
                 fmt::format("std::_Sp_counted_ptr_inplace<torch::autograd::{},", type));
}

Node Reader::node(Address address) {
  check_interrupt();
  if (!is_node(address))
    throw ReadError(address, address ? "not a node, or a freed one" : "a null pointer");
  const auto& l = layout().node;
  const Remote<torch::Node> remote(address);
  Node node{address, tensors_.node_name(address), memory().read(remote, l.sequence_nr)};
  if (rtti().type_of(address).is_a("torch::autograd::AccumulateGrad")) {
    const Address leaf = memory().read(remote, l.variable);
    node.parameter = parameter_names_(leaf);
    if (node.parameter.empty()) node.leaf_shape = gradient(leaf).text;
  }
  node.forward = forward_line(memory().read(remote, l.anomaly));
  return node;
}

bool Reader::is_torch_source(std::string_view file) {
  if (!torch_folder_) {
    torch_folder_ = "";
    for (const cpython::Interpreter& interpreter : cpython::read_runtime(*python_).interpreters) {
      const cpython::Object module = cpython::find_module(*python_, interpreter.address, "torch");
      if (!module) continue;
      const cpython::Object path = cpython::Dict::attributes_of(*python_, module).get("__file__");
      torch_folder_ = std::string(directory_name(cpython::read_str(*python_, path))) + "/";
    }
  }
  return !torch_folder_->empty() && file.starts_with(*torch_folder_);
}

// The innermost line outside torch, or else the innermost of all.
std::optional<ForwardLine> Reader::forward_line(Address metadata) {
  if (!python_ || !rtti().type_of(metadata).is_a("torch::autograd::PyAnomalyMetadata")) return {};
  std::optional<ForwardLine> innermost;
  try {
    const auto dict = memory().read<cpython::Object>(metadata + layout().anomaly_dict);
    const cpython::Object list = cpython::Dict::of(*python_, dict).get("traceback_");
    if (!list) return std::nullopt;
    const size_t size = cpython::sequence_size(*python_, list);
    const auto entries = cpython::sequence_items(*python_, list, kInnermostFrames,
                                                 size - std::min(size, kInnermostFrames));
    for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
      auto line = parse_traceback_entry(cpython::read_str(*python_, *entry));
      if (line && !is_torch_source(line->file)) return line;
      if (!innermost) innermost = std::move(line);
    }
  } catch (const ReadError& error) {
    log::failure("read a node's forward traceback", error);
    return std::nullopt;
  }
  return innermost;
}

std::vector<Address> Reader::next_nodes(Address node) {
  const torch::EngineLayout& l = layout();
  const libstdcxx::StdVector edges = memory().read(Remote<torch::Node>(node), l.node.edges);
  std::vector<Address> next(edges.size(l.edge.size, kMostNodes));
  constexpr size_t kMostWildEdges = 4;
  for (size_t i = 0, wild = 0; i < next.size(); ++i) {
    next[i] = memory().read(Remote<torch::Edge>(edges.begin + (i * l.edge.size)), l.edge.node);
    if (next[i] && !is_node(next[i]) && ++wild > kMostWildEdges)
      throw ReadError(edges.begin, "damaged edges");
  }
  return next;
}

GraphTask Reader::graph_task(Address address) {
  // It is always made by std::make_shared.
  if (!holds({address, address - (2 * kWord)}, "GraphTask")) {
    throw ReadError(address, "not a graph task, or one that has ended");
  }
  const auto& l = layout().graph_task;
  const Remote<torch::GraphTask> remote(address);
  return {address,
          memory().read(remote, l.id),
          memory().read(remote, l.depth),
          memory().read(remote, l.failed) != 0,
          memory().read(remote, l.outstanding),
          memory().read(remote, l.queue)};
}

std::vector<Address> Reader::roots(const GraphTask& graph_task) {
  const auto& l = layout().graph_task;
  const Remote<torch::GraphTask> remote(graph_task.address);
  return memory().read_array<Address>(
      memory().read(remote, l.roots),
      std::min<size_t>(memory().read(remote, l.root_count), kMostNodes));
}

std::optional<std::unordered_set<Address>> Reader::needed_nodes(const GraphTask& graph_task) {
  const torch::EngineLayout& l = layout();
  const libstdcxx::HashTable plan =
      memory().read(Remote<torch::GraphTask>(graph_task.address), l.graph_task.plan);
  const std::vector<Address> items = plan.items(memory(), kMostNodes);
  if (items.empty() || items.size() != plan.size) return std::nullopt;
  std::unordered_set<Address> needed;
  for (const Address item : items) {
    const Remote<torch::ExecInfo> info(item + kWord);
    if (memory().read(info, l.plan.needed) || memory().read(info, l.plan.captures)) {
      needed.insert(memory().read<Address>(item));
    }
  }
  return needed;
}

Waiting Reader::waiting(const GraphTask& graph_task) {
  const auto& l = layout().graph_task;
  const Remote<torch::GraphTask> remote(graph_task.address);
  Waiting waiting{graph_task};
  const bool locked = memory().read(remote, l.mutex).lock != 0;
  const auto needed = needed_nodes(graph_task);
  const libstdcxx::HashTable dependencies = memory().read(remote, l.dependencies);
  size_t readable = 0;
  for (const Address item : dependencies.items(memory(), kMostNodes)) {
    const Address address = memory().try_read<Address>(item).value_or(Address());
    if (!is_node(address)) continue;
    ++readable;
    if (needed && !needed->contains(address)) continue;
    waiting.nodes.push_back({node(address), memory().read<int>(item + kWord)});
  }
  waiting.finished = graph_task.outstanding == 0 && locked && waiting.nodes.empty();
  if (waiting.finished) return waiting;
  if (graph_task.outstanding == 0) {
    waiting.problems.emplace_back("It is just starting or ending, so this list may not be whole.");
  } else if (locked) {
    waiting.problems.emplace_back(
        "A thread is passing gradients on, so a node may be on its way to a queue.");
  } else if (readable == kMostNodes) {
    waiting.problems.push_back(
        fmt::format("pyext reads at most {} of them.", with_commas(kMostNodes)));
  } else if (readable != dependencies.size) {
    waiting.problems.push_back(
        fmt::format("The table is damaged: it counts {}, and {} can be read.",
                    count_of(dependencies.size, "node"), with_commas(readable)));
  }
  // The highest number, that of the leaves, wraps around to the lowest.
  std::ranges::stable_sort(waiting.nodes, [](const WaitingNode& a, const WaitingNode& b) {
    return std::pair(b.node.sequence_nr + 1, std::string_view(a.node.parameter)) <
           std::pair(a.node.sequence_nr + 1, std::string_view(b.node.parameter));
  });
  return waiting;
}

uint64_t Reader::count_waiting(const GraphTask& graph_task) {
  return memory()
      .read(Remote<torch::GraphTask>(graph_task.address), layout().graph_task.dependencies)
      .size;
}

Gradient Reader::gradient(Address impl) {
  if (rtti().type_of(impl).is_a("c10::UndefinedTensorImpl")) return {std::nullopt, "undefined"};
  try {
    tensor::View view = tensors_.read(impl);
    if (!view.has_shape) return {std::nullopt, "of no plain shape"};
    return {view.shape, tensor::index_text(view.shape)};
  } catch (const ReadError& error) {
    return {std::nullopt, error.what()};
  }
}

Task Reader::task(Address address) {
  const auto& l = layout().task;
  const Remote<torch::NodeTask> remote(address);
  const libstdcxx::SharedPointer owner = memory().read(remote, l.graph_task);
  const uint8_t shutdown = memory().read(remote, l.shutdown);
  if (shutdown > 1 || (owner.control && !owner.is_in_place()))
    throw ReadError(address, "a damaged task");
  Task task;
  if (holds(owner, "GraphTask")) task.graph_task = graph_task(owner.object);
  const Address function = memory().read(remote, l.node);
  if (shutdown || !function) {
    task.kind = shutdown ? Task::Kind::kShutdown : Task::Kind::kWake;
    return task;
  }
  task.node = node(function);
  const libstdcxx::StdVector inputs = memory().read(remote, l.inputs);
  for (const Address impl : memory().read_array<Address>(
           inputs.begin, std::min(inputs.size(kWord, kMostNodes), kMostGradients))) {
    if (!tensors_.is_tensor(impl)) throw ReadError(impl, "not a gradient");
    task.gradients.push_back(gradient(impl));
  }
  return task;
}

Queue Reader::queue(Address address) {
  const torch::EngineLayout& l = layout();
  const Remote<torch::ReadyQueue> remote(address);
  const glibc::Mutex mutex = memory().read(remote, l.queue.mutex);
  const libstdcxx::StdVector heap = memory().read(remote, l.queue.tasks);
  Queue queue{address};
  size_t count = 0;
  bool whole = true;
  try {
    count = heap.size(l.task.size, kMostNodes);
  } catch (const ReadError& error) {
    log::failure("read the bounds of a queue's heap", error);
    queue.problems.emplace_back(
        "The heap's bounds are damaged. These tasks are at its start, and some may have left it.");
    whole = false;
  }
  // Without bounds, the heap is taken to end where several places in a row hold no task.
  constexpr size_t kLongestGap = 4;
  for (size_t i = 0, last = 0; whole ? i < count : i < std::min(last + kLongestGap, kMostNodes);
       ++i) {
    try {
      Task read = task(heap.begin + (i * l.task.size));
      if (!whole && read.kind != Task::Kind::kNode) continue;
      last = i;
      // A task that has been moved away leaves one like this behind.
      if (mutex.lock != 0 && read.kind == Task::Kind::kWake && !read.graph_task) continue;
      queue.tasks.push_back(std::move(read));
    } catch (const ReadError& error) {
      if (queue.problems.empty()) queue.problems.emplace_back(error.what());
    }
  }
  if (whole && !queue.problems.empty()) {
    queue.problems[0] =
        fmt::format("The heap is damaged: {} of {} can be read. The first other is {}.",
                    queue.tasks.size(), count_of(count, "task"), queue.problems[0]);
  }
  if (mutex.lock != 0) {
    queue.problems.emplace_back(
        "A thread is in the middle of a push or pop, so one task may be missing.");
  }
  if (!queue.problems.empty()) {
    std::ranges::stable_sort(queue.tasks, std::greater(), priority);
    return queue;
  }
  // The end of a graph task changes the priority of the tasks that it leaves behind.
  const auto orphan = [](const Task& t) { return t.kind == Task::Kind::kNode && !t.graph_task; };
  if (!std::ranges::is_heap(queue.tasks, {}, priority) &&
      std::ranges::none_of(queue.tasks, orphan)) {
    queue.problems.emplace_back(
        "The heap is damaged: its tasks are out of order, and will pop as shown.");
  }
  pop_all(queue.tasks);
  return queue;
}

std::optional<ForwardLine> parse_traceback_entry(std::string_view entry) {
  constexpr std::string_view kStart = "File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kFunction = ", in ";
  const auto lines = split(entry, '\n');
  const std::string_view head = trim(lines.front());
  const size_t line = head.rfind(kLine);
  const size_t function = head.find(kFunction, line);
  if (!head.starts_with(kStart) || line < kStart.size() || function == std::string_view::npos)
    return std::nullopt;
  const auto number =
      parse_unsigned(head.substr(line + kLine.size(), function - line - kLine.size()));
  return ForwardLine{std::string(head.substr(kStart.size(), line - kStart.size())),
                     static_cast<int>(number.value_or(0)),
                     std::string(head.substr(function + kFunction.size())),
                     std::string(lines.size() > 1 ? trim(lines[1]) : "")};
}

}  // namespace pyext::autograd
