#include "packs/torch/diagnoses.h"

#include <algorithm>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/fault.h"
#include "packs/torch/collectives.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

using diagnose::python_frame;
using diagnose::text_of_object;
using diagnose::variable;

std::string data_loader(Stop& stop, const ThreadStack& thread) {
  constexpr std::string_view kFetcher = "torch/utils/data/_utils/fetch.py";
  const Frame* worker = python_frame(thread, "_worker_loop", "torch/utils/data/_utils/worker.py");
  const Frame* fetch = python_frame(thread, "fetch", kFetcher);
  if (!worker && !fetch) return "";
  const std::string id = worker ? text_of_object(stop, variable(stop, *worker, "worker_id")) : "";
  std::string message = id.empty() ? "It was in a DataLoader" : "It was DataLoader worker " + id;
  if (fetch) {
    // Before 3.12 the comprehension has a frame of its own.
    const Frame* loop = python_frame(thread, "<listcomp>", kFetcher);
    const std::string sample = text_of_object(stop, variable(stop, loop ? *loop : *fetch, "idx"));
    const std::string batch =
        text_of_object(stop, variable(stop, *fetch, "possibly_batched_index"));
    if (!sample.empty()) {
      message += fmt::format(", loading sample {}{}", sample,
                             batch.empty() ? "" : " of the batch " + batch);
    } else if (!batch.empty() && !contains(batch, "None")) {
      message +=
          fmt::format(", loading {}{}", batch.starts_with('[') ? "the batch " : "sample ", batch);
    }
  }
  return message + ".";
}

std::string autograd_node(std::span<const Frame> frames) {
  const auto frame = std::ranges::find_if(
      frames, [](const Frame& f) { return !f.python && !f.site->label.empty(); });
  if (frame == frames.end()) return "";
  return fmt::format("It was in backward, in the node {}. `autograd-queue` shows more.",
                     frame->site->label);
}

}  // namespace

void add_diagnoses(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  best_effort("tell which collective it waits in", diagnosis.notes,
              [&] { read_collective(stop, stacks, diagnosis.role); });
  const ThreadStack* thread = diagnose::crashed_thread(stacks);
  if (!stacks.crash || !thread) return;
  const auto add = [&](const char* kind, std::string message) {
    if (!message.empty()) diagnosis.findings.push_back({kind, std::move(message), {thread->tid}});
  };
  best_effort("tell whether it was in a DataLoader", diagnosis.notes,
              [&] { add("dataloader", data_loader(stop, *thread)); });
  add("autograd_node", autograd_node(diagnose::frames_from_fault(*stacks.crash, *thread)));
}

}  // namespace pyext::torch
