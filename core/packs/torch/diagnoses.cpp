#include "packs/torch/diagnoses.h"

#include "inspect/cpython/objects.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/fault.h"
#include "packs/torch/autograd/threads.h"
#include "packs/torch/collectives.h"
#include "support/best_effort.h"

namespace pyext::torch {
namespace {

using diagnose::python_frame;
using diagnose::text_of_object;
using diagnose::variable;

constexpr std::string_view kFetcher = "torch/utils/data/_utils/fetch.py";

// What a fetcher was asked for. For an iterable dataset it is None, or a list of Nones.
struct Indices {
  bool are_known = false;
  bool are_batch = false;
};

Indices classify_indices(Stop& stop, cpython::Object indices) {
  if (!indices) return {};
  cpython::Types& types = stop.values().types();
  const bool is_list = types.of(indices).derives_from("list");
  const std::vector<cpython::Object> first =
      is_list ? cpython::sequence_items(types.python(), indices, 1) : std::vector{indices};
  return {first.empty() || !types.of(first[0]).derives_from("NoneType"), is_list};
}

// Completes "It was in a DataLoader".
std::string what_is_loaded(Stop& stop, const ThreadStack& thread, const Frame& fetch) {
  // Before 3.12 the comprehension has a frame of its own.
  const Frame* loop = python_frame(thread, "<listcomp>", kFetcher);
  const std::string sample = text_of_object(stop, variable(stop, loop ? *loop : fetch, "idx"));
  const cpython::Object indices = variable(stop, fetch, "possibly_batched_index");
  const std::string batch = text_of_object(stop, indices);
  if (!sample.empty())
    return fmt::format(", loading sample {}{}", sample, indices ? " of the batch " + batch : "");
  const auto [are_known, are_batch] = classify_indices(stop, indices);
  return are_known ? fmt::format(", loading {} {}", are_batch ? "the batch" : "sample", batch) : "";
}

void add_data_loader(Stop& stop, const ThreadStack& thread, std::vector<Finding>& findings) {
  const Frame* worker = python_frame(thread, "_worker_loop", "torch/utils/data/_utils/worker.py");
  const Frame* fetch = python_frame(thread, "fetch", kFetcher);
  if (!worker && !fetch) return;
  Finding finding{"dataloader", "It was in a DataLoader", {thread.tid}};
  const cpython::Object id = worker ? variable(stop, *worker, "worker_id") : cpython::Object();
  if (const auto number =
          id ? cpython::read_unsigned(stop.values().types().python(), id) : std::nullopt) {
    finding.cause = fmt::format("It was DataLoader worker {}", *number);
    finding.facts["worker"] = static_cast<int64_t>(*number);
  }
  finding.cause += (fetch ? what_is_loaded(stop, thread, *fetch) : "") + ".";
  findings.push_back(std::move(finding));
}

void add_autograd_node(const Crash& crash, const ThreadStack& thread,
                       std::vector<Finding>& findings) {
  for (const Frame& frame : diagnose::frames_from_fault(crash, thread)) {
    const std::string node(frame.site->annotation(autograd::kNodeAnnotation));
    if (node.empty()) continue;
    findings.push_back({.kind = "autograd_node",
                        .cause = fmt::format("It was in backward, in the node {}.", node),
                        .tids = {thread.tid},
                        .facts = {{"node", node}},
                        .remedy = "`autograd-queue` shows more."});
    return;
  }
}

}  // namespace

void add_diagnoses(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  best_effort("tell which collective it waits in", diagnosis.notes,
              [&] { read_collective(stop, stacks, diagnosis.role); });
  const ThreadStack* thread = diagnose::crashed_thread(stacks);
  if (!stacks.crash || !thread) return;
  best_effort("tell whether it was in a DataLoader", diagnosis.notes,
              [&] { add_data_loader(stop, *thread, diagnosis.findings); });
  add_autograd_node(*stacks.crash, *thread, diagnosis.findings);
}

}  // namespace pyext::torch
