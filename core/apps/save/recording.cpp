#include "apps/save/recording.h"

#include "inspect/diagnose/diagnose.h"
#include "inspect/heap/survey.h"
#include "inspect/snapshot/saved_libraries.h"
#include "inspect/snapshot/variable_copier.h"
#include "inspect/stack/capture.h"
#include "packs/pack.h"
#include "platform/linux/memory_limits.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::save {
namespace {

// For the stacks and what commands read, beside the room for values.
constexpr uint64_t kRoomForOtherReads = uint64_t{256} << 20;
// Small objects lie far apart, and the recorder holds their whole pages.
constexpr uint64_t kCostOfScatteredBytes = 8;

}  // namespace

Recording::Recording(Target& target, BinaryCache& binaries, const SaveOptions& options,
                     size_t length)
    : target_(target),
      recorder_(target),
      program_(recorder_, binaries),
      length_(std::max(length, kListedLength)) {
  // pyext may share a memory limit with the process.
  const uint64_t room = free_memory() / 8;
  data_bytes_ = std::min(options.data_bytes, room / 2);
  recorder_.set_limit(std::min((data_bytes_ * kCostOfScatteredBytes) + kRoomForOtherReads, room));
  if (data_bytes_ < options.data_bytes)
    notes_.emplace_back("The snapshot has fewer values than were asked for, as memory was short.");
}

void Recording::run_pack_commands() {
  for (const Pack& pack : all_packs()) {
    if (pack.snapshot_commands.empty() || !pack.applies(program_.stop().process())) continue;
    for (const Command& command : pack.commands) {
      if (std::ranges::count(pack.snapshot_commands, command.name) == 0) continue;
      Context context(program_, {.write = [](std::string_view) {}});
      best_effort(fmt::format("save what {} shows", command.name), notes_,
                  [&] { command.run(context, {}); });
    }
  }
}

void Recording::copy(const std::function<void(Program&)>& read_more) {
  Stop& stop = program_.stop();
  if (!recorder_.stands_still()) {
    Conventions conventions = known_conventions();
    stop.values().annotate(conventions, length_);
    prepare_capture(stop.process(), stop.installation(), conventions);
  }
  recorder_.while_stopped([&] {
    const ProcessStacks stacks = stop.read_stacks(
        {.detail = Detail::kNames, .suspended = Suspended::kWithAllVariables}, length_);
    // A command that shows one thread reads a few bytes of each other thread, to rule it out.
    // With two such captures, every thread has been among the others once.
    for (size_t i = 0; i < 2 && i < stacks.threads.size(); ++i)
      capture(stop.process(), stop.installation(), {}, stacks.threads[i].tid);
    run_pack_commands();
    best_effort("save the values behind the variables", notes_,
                [&] { snapshot::copy_variables(stop, stacks, recorder_, data_bytes_); });
    if (read_more) read_more(program_);
  });
  if (recorder_.has_hit_limit()) {
    notes_.push_back(fmt::format("The snapshot was full at {}, and lacks what was read after that.",
                                 heap::size_text(recorder_.kept_bytes())));
  }
}

ProcessStacks Recording::read_stacks(Detail detail, std::optional<size_t> locals_length) {
  ProcessStacks stacks = program_.stop().read_stacks({.detail = detail}, locals_length);
  stack_notes_ = stacks.notes;
  detail_ = detail;
  return stacks;
}

void Recording::diagnose(ProcessStacks& stacks) {
  recorder_.follow_target();
  program_.stop().process().memory().switch_to(target_);
  diagnose::complete(program_.stop(), stacks);
}

snapshot::SavedProcess Recording::finish() {
  snapshot::SavedProcess saved = recorder_.take();
  saved.libraries = snapshot::save_libraries(program_.stop().process().libraries());
  // attach_report() uses these two lists to sort the notes of the report.
  saved.report.stacks.notes = stack_notes_;
  saved.report.diagnosis_notes = notes_;
  saved.report.has_all_lines = detail_ == Detail::kAllFrames;
  return saved;
}

void attach_report(snapshot::SavedProcess& process, ProcessStacks stacks,
                   std::optional<size_t> locals_length) {
  SavedReport& report = process.report;
  std::ranges::move(std::exchange(report.diagnosis_notes, {}), std::back_inserter(stacks.notes));
  for (const std::string& note : stacks.notes) {
    if (std::ranges::count(report.stacks.notes, note) == 0) report.diagnosis_notes.push_back(note);
  }
  report.stacks = std::move(stacks);
  report.locals_length = locals_length;
}

snapshot::SavedProcess report_only(ProcessStacks stacks, std::optional<size_t> locals_length,
                                   std::string why) {
  snapshot::SavedProcess process{.info = {.pid = stacks.pid, .host = stacks.host},
                                 .crash = stacks.crash};
  if (stacks.time) process.clocks = Clocks{*stacks.time};
  process.report = {std::move(stacks), locals_length, {}, std::move(why)};
  return process;
}

}  // namespace pyext::save
