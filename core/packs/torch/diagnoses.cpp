#include "packs/torch/diagnoses.h"

#include "inspect/cpython/objects.h"
#include "inspect/diagnose/death.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/fault.h"
#include "packs/torch/autograd/threads.h"
#include "packs/torch/distributed/former_groups.h"
#include "packs/torch/distributed/launchers.h"
#include "packs/torch/distributed/rank_state.h"
#include "packs/torch/identify.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

using diagnose::own_python_frame;
using diagnose::python_frame;
using diagnose::text_of_object;
using diagnose::variable;

constexpr std::string_view kFetcher = "torch/utils/data/_utils/fetch.py";
constexpr std::string_view kWorker = "torch/utils/data/_utils/worker.py";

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

// "loading sample 13"; empty if that is not known.
std::string what_is_loaded(Stop& stop, const ThreadStack& thread, const Frame& fetch) {
  // Before 3.12 the comprehension has a frame of its own.
  const Frame* loop = python_frame(thread, "<listcomp>", kFetcher);
  const std::string sample = text_of_object(stop, variable(stop, loop ? *loop : fetch, "idx"));
  const cpython::Object indices = variable(stop, fetch, "possibly_batched_index");
  const std::string batch = text_of_object(stop, indices);
  if (!sample.empty())
    return fmt::format("loading sample {}{}", sample, indices ? " of the batch " + batch : "");
  const auto [are_known, are_batch] = classify_indices(stop, indices);
  return are_known ? fmt::format("loading {} {}", are_batch ? "the batch" : "sample", batch) : "";
}

// Nothing unless the thread is in a worker's loop, or is fetching. `verb` is "was" or "is".
std::optional<Finding> data_loader(Stop& stop, const ThreadStack& thread, std::string_view verb) {
  const Frame* worker = own_python_frame(thread, "_worker_loop", kWorker);
  const Frame* fetch = own_python_frame(thread, "fetch", kFetcher);
  if (!worker && !fetch) return std::nullopt;
  Finding finding{"dataloader", fmt::format("It {} in a DataLoader", verb), {thread.tid}};
  const cpython::Object id = worker ? variable(stop, *worker, "worker_id") : cpython::Object();
  if (const auto number = diagnose::number_of(stop, id)) {
    finding.cause = fmt::format("It {} DataLoader worker {}", verb, *number);
    finding.facts["worker"] = static_cast<int64_t>(*number);
  }
  const std::string loading = fetch ? what_is_loaded(stop, thread, *fetch) : "";
  finding.cause += (loading.empty() ? "" : ", " + loading) + ".";
  return finding;
}

// The thread that a crash or a death is about. Null for an ordinary end.
const ThreadStack* failed_thread(Stop& stop, const ProcessStacks& stacks) {
  const bool is_abrupt =
      !stacks.death || !stacks.death->status || diagnose::abrupt_exit(stop, stacks);
  return is_abrupt ? diagnose::dying_thread(stacks) : nullptr;
}

void add_rank(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  std::ranges::move(
      distributed::read_role(stop, stacks, distributed::Extent::kReport, diagnosis.role),
      std::back_inserter(diagnosis.notes));
  JobRole& role = diagnosis.role;
  if (find_c10(stop.process()) && !role.state && !role.child_of_rank)
    distributed::read_former_groups(stop, stacks, role);
}

bool is_fetching(const ThreadStack& thread) {
  return own_python_frame(thread, "fetch", kFetcher) != nullptr;
}

void add_task(Stop& stop, const ThreadStack& thread, JobRole& role) {
  const Frame* fetch = own_python_frame(thread, "fetch", kFetcher);
  if (fetch && own_python_frame(thread, "_worker_loop", kWorker))
    role.task = what_is_loaded(stop, thread, *fetch);
}

// A healthy loader is fetching most of the time, so this is only a note.
void note_fetching(Stop& stop, const ThreadStack& thread, Diagnosis& diagnosis) {
  const Frame* fetch = own_python_frame(thread, "fetch", kFetcher);
  const auto loading = fetch ? data_loader(stop, thread, "is") : std::nullopt;
  if (!loading) return;
  add_task(stop, thread, diagnosis.role);
  // Without a worker, the stack shows all but the sample.
  if (loading->facts.contains("worker") || !what_is_loaded(stop, thread, *fetch).empty())
    diagnosis.notes.push_back(loading->cause);
}

void add_data_loader(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  if (stacks.crash || stacks.death) {
    for (const ThreadStack& thread : stacks.threads) add_task(stop, thread, diagnosis.role);
    const ThreadStack* thread = failed_thread(stop, stacks);
    if (auto finding = thread ? data_loader(stop, *thread, "was") : std::nullopt)
      diagnosis.findings.push_back(std::move(*finding));
    return;
  }
  Target& target = stop.process().target();
  for (const ThreadStack& thread : stacks.threads) {
    if (!is_fetching(thread)) continue;
    if (target.stands_still()) {
      note_fetching(stop, thread, diagnosis);
      continue;
    }
    // The process has resumed, and the frames that were read may hold anything by now.
    target.while_stopped([&] {
      const StackRequest request{thread.tid, Detail::kNames, false};
      for (const ThreadStack& now : stop.read_stacks(request).threads)
        note_fetching(stop, now, diagnosis);
    });
  }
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

void add_compiled_kernel(const ThreadStack& thread, std::vector<Finding>& findings) {
  const auto& frames =
      thread.caller && !diagnose::innermost_python(thread) ? thread.caller->frames : thread.frames;
  const auto frame = std::ranges::find_if(frames, is_python);
  const std::string_view lines =
      frame == frames.end() ? "" : frame->site->annotation(kCompiledFromAnnotation);
  if (lines.empty()) return;
  findings.push_back({.kind = "compiled_kernel",
                      .cause = fmt::format("It was in a kernel that torch.compile had {}.", lines),
                      .tids = {thread.tid},
                      .remedy = "With TORCHDYNAMO_DISABLE=1 that code runs uncompiled, and may "
                                "raise an exception there."});
}

}  // namespace

void add_diagnoses(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  best_effort("tell which collective it waits in", diagnosis.notes,
              [&] { add_rank(stop, stacks, diagnosis); });
  take_rank_from_launcher(stacks, diagnosis.role);
  best_effort("tell whether it was in a DataLoader", diagnosis.notes,
              [&] { add_data_loader(stop, stacks, diagnosis); });
  const ThreadStack* thread = diagnose::crashed_thread(stacks);
  if (!stacks.crash || !thread) return;
  add_autograd_node(*stacks.crash, *thread, diagnosis.findings);
  add_compiled_kernel(*thread, diagnosis.findings);
}

}  // namespace pyext::torch
