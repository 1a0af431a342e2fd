#include "apps/run/gpu_dumps.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "inspect/report/stack_json.h"
#include "packs/cuda/dump_findings.h"
#include "packs/cuda/dump_request.h"
#include "packs/cuda/errors.h"
#include "packs/cuda/gpu_dump.h"
#include "support/best_effort.h"
#include "support/log.h"
#include "support/new_file.h"
#include "support/shell.h"
#include "support/temporary_folder.h"

namespace pyext::run {
namespace {

// The rest of the job waits meanwhile.
constexpr auto kLongestDumpReading = std::chrono::seconds(60);

bool is_cuda_error(const Finding& finding) {
  return finding.kind == cuda::kErrorKind;
}

}  // namespace

std::vector<std::string> prepare_gpu_dumps(GpuOptions& options) {
  if (options.dump == cuda::DumpSize::kNone) return {};
  // Not beside the dumps, since some shared file systems have no pipes.
  options.pipe_prefix =
      fmt::format("{}/pyext-gpu-{:08x}.", temporary_files_folder(), std::random_device()());
  return cuda::ask_for_dumps(options.dump, options.pipe_prefix);
}

void GpuDumps::name_job(ProcessStacks& stacks) const {
  for (Finding& finding : stacks.findings) {
    if (is_cuda_error(finding) && !finding.remedy.empty())
      cuda::advise_rerun(finding, options_.job);
  }
}

std::optional<GpuDumps::Dump> GpuDumps::explain(ProcessStacks& stacks) {
  name_job(stacks);
  std::optional<Dump> dump;
  if (options_.dump != cuda::DumpSize::kNone &&
      (stacks.crash || std::ranges::any_of(stacks.findings, is_cuda_error)))
    best_effort("look for a dump of the GPU", stacks.notes, [&] { dump = read_dump_of(stacks); });
  return dump;
}

std::optional<GpuDumps::Dump> GpuDumps::read_dump_of(ProcessStacks& stacks) {
  const cuda::Environment environment = cuda::environment_of(stacks.pid, reader_.binaries());
  const cuda::DumpPlace place(stacks.pid, environment);
  const int signal = stacks.crash ? stacks.crash->signal : 0;
  const bool has_error = std::ranges::any_of(stacks.findings, is_cuda_error);
  const bool driver_aborts = signal == SIGABRT && cuda::aborts_after_dump(environment);
  const auto file = place.find();
  if (!file || std::ranges::count(reported_, file->id()) > 0) {
    if (!place.is_known() && (has_error || driver_aborts)) {
      stacks.notes.push_back(fmt::format(
          "If the driver has dumped the GPU, that went {}. Give its file to `pyext core`.",
          place.text()));
    } else if (has_error) {
      stacks.notes.push_back(fmt::format("The driver has written no dump {}.", place.text()));
    }
    return std::nullopt;
  }
  reported_.push_back(file->id());
  const std::string read_later = "pyext core " + shell::quoted(file->path());
  Dump dump{file->path(), "To read it, run: " + read_later};
  if (!cuda::is_packed(*file)) {
    dump.advice = "To see it in cuda-gdb, run: " +
                  (stacks.crash ? cuda::command_to_open(file->path(), stacks.pid, signal)
                                : cuda::command_to_open(file->path()));
  }
  try {
    if (cuda::find_cuda_gdb()) output_.say(fmt::format("cuda-gdb reads {}.", file->path()));
    const cuda::DumpContent content = cuda::read_dump(*file, kLongestDumpReading);
    const bool has_fault = !content.focus.exception.empty();
    // A dump that was asked for earlier says nothing of this end.
    if (!has_fault && !driver_aborts) return dump;
    if (content.debugger_crashed)
      dump.advice = "This cuda-gdb crashes after it has named the fault.";
    const bool blocks = cuda::launches_block(environment);
    for (Finding& finding : stacks.findings) {
      if (is_cuda_error(finding) && has_fault && blocks) finding.remedy.clear();
    }
    cuda::add_dump(content, {file->path(), blocks, driver_aborts && !has_error, options_.job},
                   stacks);
  } catch (const Error& error) {
    stacks.notes.push_back(fmt::format("The GPU was dumped, but {}", error.what()));
    stacks.notes.push_back("To try again, run: " + read_later);
  }
  return dump;
}

void GpuDumps::save_beside(const Dump& dump, const ProcessStacks& stacks) {
  try {
    const std::string path = dump.path + ".json";
    NewFile file(path, true);
    file.write(stacks_as_json({&stacks, 1}));
    file.commit();
    output_.say(fmt::format("the report is in {}.", path));
  } catch (const Error& error) {
    output_.say(error.what());
  }
  output_.say("the GPU was dumped. " + dump.advice);
}

void GpuDumps::offer_dump(const JobReading& job) {
  if (options_.dump == cuda::DumpSize::kNone) return;
  std::vector<int> pids;
  bool aborts = false;
  for (const ProcessStacks& each : job.processes) {
    try {
      const cuda::Environment environment = cuda::environment_of(each.pid, reader_.binaries());
      if (!cuda::request_pipe_of(each.pid, environment)) continue;
      pids.push_back(each.pid);
      aborts = aborts || cuda::aborts_after_dump(environment);
    } catch (const Error& error) {
      log::failure("look for the driver's pipe", error);
    }
  }
  if (pids.empty()) return;
  output_.say(
      fmt::format("to see the kernels that run on the GPU{}, run: pyext dump --cuda-core {}",
                  aborts ? ", which ends the job" : "", fmt::join(pids, " ")));
}

void GpuDumps::forget(int pid) const {
  if (!options_.pipe_prefix.empty()) ::unlink((options_.pipe_prefix + std::to_string(pid)).c_str());
}

}  // namespace pyext::run
