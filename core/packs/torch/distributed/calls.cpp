#include "packs/torch/distributed/calls.h"

#include <algorithm>
#include <array>
#include <set>

#include "packs/torch/distributed/groups.h"
#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

constexpr std::string_view kC10d = "torch/distributed/distributed_c10d.py";

bool is_decorator(const cpython::Frame& frame) {
  return frame.code->file.ends_with("torch/distributed/c10d_logger.py") ||
         frame.code->file.ends_with("/typing_extensions.py") ||
         frame.code->file.ends_with("warnings.py");
}

// These involve no other rank.
bool is_query(std::string_view function) {
  return starts_with_any(function,
                         std::to_array<std::string_view>(
                             {"get_", "is_", "_get_", "_check_", "_rank_not_in_group"})) ||
         contains(function, ".");
}

Making read_init(const Objects& objects, Tensors& tensors, const RankThread& thread,
                 const cpython::Frame& init) {
  Making making{
      .rendezvous = {"init_process_group", objects.text(objects.variable(init, "group_name"))}};
  // With env://, only the frames further in have the numbers until the store exists.
  for (const cpython::Frame& frame : thread.frames) {
    if (&frame != &init && !frame.code->file.ends_with("torch/distributed/rendezvous.py")) continue;
    if (!making.rank) making.rank = objects.number(objects.variable(frame, "rank"));
    if (!making.world_size)
      making.world_size = objects.number(objects.variable(frame, "world_size"));
    if (const auto port = objects.number(objects.variable(frame, "port")); port && *port > 0)
      making.job = std::to_string(*port);
  }
  if (making.job.empty())
    making.job = job_of_store(tensors, objects.bound_object(objects.variable(init, "store")));
  if (making.job.empty())
    making.job = job_of_method(objects.text(objects.variable(init, "init_method")));
  if (const int size = making.world_size.value_or(0); size > 0 && size <= RankList::kLimit)
    making.rendezvous.members = RankList::of_runs({{0, size, 1}});
  return making;
}

RankList ranks_in(const Objects& objects, cpython::Object list) {
  std::vector<int> ranks;
  for (const cpython::Object element : objects.elements(list, RankList::kLimit)) {
    const auto rank = objects.number(element);
    if (!rank) return {};
    ranks.push_back(*rank);
  }
  return RankList::of(std::move(ranks));
}

// The workers that may send what the iterator needs next.
std::set<int> owing_workers(const Objects& objects, cpython::Object iterator) {
  constexpr size_t kMostTasks = 100'000;
  const auto next = objects.number(objects.attribute(iterator, "_rcvd_idx"));
  const bool takes_any = objects.number(objects.attribute(iterator, "_in_order")) == 0;
  std::set<int> workers;
  for (const auto& [index, task] :
       objects.items(objects.attribute(iterator, "_task_info"), kMostTasks)) {
    if (!takes_any && objects.number(index) != next) continue;
    // It has the worker's number, and then the batch if that has come.
    const std::vector<cpython::Object> parts = objects.elements(task, 2);
    if (const auto worker = parts.size() == 1 ? objects.number(parts[0]) : std::nullopt)
      workers.insert(*worker);
  }
  return workers;
}

}  // namespace

std::optional<Call> read_call(const Objects& objects, const RankThread& thread) {
  const cpython::Frame* outermost = nullptr;
  for (const cpython::Frame& frame : thread.frames) {
    if (is_decorator(frame)) continue;
    if (!frame.code->file.ends_with(kC10d)) break;
    outermost = &frame;
  }
  if (!outermost || is_query(outermost->code->function)) return std::nullopt;
  const auto number = [&](std::string_view name) {
    return objects.number(objects.variable(*outermost, name));
  };
  const cpython::Object group = objects.variable(*outermost, "group");
  Call call{.function = outermost->code->function,
            .takes_group = static_cast<bool>(group),
            .group = objects.is_none(group) ? cpython::Object() : group,
            .is_async = number("async_op") == 1};
  if (call.function == "send" || call.function == "recv") {
    const bool sends = call.function == "send";
    call.peer = number(sends ? "dst" : "src");
    call.peer_in_group = number(sends ? "group_dst" : "group_src");
    call.tag = number("tag");
  }
  return call;
}

std::optional<Making> read_making(const Objects& objects, Tensors& tensors,
                                  const RankThread& thread) {
  Making making;
  const cpython::Frame* frame = find_frame(thread, "init_process_group", kC10d);
  if (frame) {
    making = read_init(objects, tensors, thread, *frame);
  } else {
    frame = find_frame(thread, "_new_group_with_tag", kC10d);
    if (!frame) return std::nullopt;
    making.rendezvous = {"new_group", objects.text(objects.variable(*frame, "group_name")),
                         ranks_in(objects, objects.variable(*frame, "ranks"))};
  }
  making.waits_for_members = contains(objects.text(objects.variable(*frame, "backend")), "gloo");
  return making;
}

std::optional<int> read_spawn_index(const Objects& objects, const RankThread& thread) {
  const cpython::Frame* wrap = find_frame(thread, "_wrap", "torch/multiprocessing/spawn.py");
  return wrap ? objects.number(objects.variable(*wrap, "i")) : std::nullopt;
}

bool runs_loader_worker(const RankThread& thread) {
  return find_frame(thread, "_worker_loop", "torch/utils/data/_utils/worker.py") != nullptr;
}

std::optional<AwaitedWorker> read_awaited_worker(const Objects& objects, const RankThread& thread) {
  constexpr std::string_view kLoader = "torch/utils/data/dataloader.py";
  constexpr size_t kMostWorkers = 10'000;
  const cpython::Frame* frame = find_frame(thread, "_get_data", kLoader);
  if (!frame) return std::nullopt;
  const cpython::Object iterator = objects.variable(*frame, "self");
  const auto workers = objects.elements(objects.attribute(iterator, "_workers"), kMostWorkers);
  // At the start of an epoch, it waits for all persistent workers to answer, and has no tasks.
  std::set<int> owing = owing_workers(objects, iterator);
  if (workers.size() == 1) owing = {0};
  if (owing.size() != 1 || std::cmp_greater_equal(*owing.begin(), workers.size()))
    return AwaitedWorker{0, "DataLoader workers"};
  const int number = *owing.begin();
  const cpython::Object handle = objects.attribute(workers[static_cast<size_t>(number)], "_popen");
  return AwaitedWorker{objects.number(objects.attribute(handle, "pid")).value_or(0),
                       fmt::format("DataLoader worker {}", number)};
}

}  // namespace pyext::torch::distributed
