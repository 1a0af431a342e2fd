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
#include "support/environment.h"
#include "support/log.h"
#include "support/new_file.h"
#include "support/shell.h"
#include "support/subprocess.h"
#include "support/temporary_folder.h"
#include "support/text.h"

namespace pyext::run {
namespace {

// The rest of the job waits meanwhile.
constexpr auto kLongestDumpReading = std::chrono::seconds(60);

bool is_cuda_error(const Finding& finding) {
  return finding.kind == cuda::kErrorKind;
}

// Nothing if the dump there is among the `reported`. Otherwise it is added to them.
std::optional<File> take_new_dump(const cuda::DumpPlace& place, std::vector<FileId>& reported) {
  auto file = place.find();
  if (!file || std::ranges::count(reported, file->id()) > 0) return std::nullopt;
  reported.push_back(file->id());
  return file;
}

void drop_advice_to_rerun(ProcessStacks& stacks) {
  for (Finding& finding : stacks.findings) {
    if (is_cuda_error(finding)) finding.remedy.clear();
  }
}

void note_missing_dump(const cuda::DumpPlace& place, const cuda::Environment& environment,
                       bool driver_aborts, ProcessStacks& stacks) {
  const bool has_error = std::ranges::any_of(stacks.findings, is_cuda_error);
  if ((!place.is_known() || place.is_command()) && (has_error || driver_aborts)) {
    stacks.notes.push_back(fmt::format(
        "If the driver has dumped the GPU, that went {}. Give its file to `pyext core`.",
        place.text()));
  } else if (has_error) {
    stacks.notes.push_back(fmt::format("The driver has written no dump {}.", place.text()));
  }
  // The advice would be the command that has just run.
  if (cuda::launches_block(environment) && cuda::setting_in(environment, cuda::kDumpOnFault) != "0")
    drop_advice_to_rerun(stacks);
}

bool names_python(std::string_view word) {
  std::string_view name = base_name(word);
  if (!name.starts_with("python")) return false;
  name.remove_prefix(std::string_view("python").size());
  return name.find_first_not_of("0123456789.dt") == std::string_view::npos;
}

// As with `python`, `uv run python`, or a script such as `torchrun`.
bool starts_python(const std::vector<std::string>& job) {
  constexpr size_t kLongestFirstLine = 256;
  if (std::ranges::any_of(job, names_python)) return true;
  const auto program = contains(job.at(0), "/") ? std::optional(job[0]) : find_program(job[0]);
  const std::string start = read_file(program.value_or(""), kLongestFirstLine).value_or("");
  return start.starts_with("#!") && contains(start.substr(0, start.find('\n')), "python");
}

}  // namespace

bool watches_for_cuda_errors(const GpuOptions& options) {
  if (options.dump != cuda::DumpSize::kNone) return true;
  // A shell script may give PYTHONPATH a value only if it has none, and would then find pyext's.
  return !options.is_turned_off && cuda::has_driver() &&
         (!environment("PYTHONPATH").empty() || starts_python(options.job));
}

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
  const auto file = take_new_dump(place, reported_);
  if (!file) {
    note_missing_dump(place, environment, driver_aborts, stacks);
    return std::nullopt;
  }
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
    if (has_fault && blocks) drop_advice_to_rerun(stacks);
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

void GpuDumps::after_unexplained_exit(int pid) try {
  if (options_.dump != cuda::DumpSize::kNone) {
    // The driver may have been told not to abort.
    const cuda::DumpPlace place(pid, cuda::environment_of(pid, reader_.binaries()));
    const auto file = take_new_dump(place, reported_);
    if (!file) return;
    output_.say(fmt::format("the GPU of process {} was dumped. To read that, run: pyext core {}",
                            pid, shell::quoted(file->path())));
  } else if (!options_.is_turned_off && !has_advised_ && !with_seen_exception_.contains(pid) &&
             cuda::has_gpu_open(pid)) {
    has_advised_ = true;
    output_.say(fmt::format(
        "process {} has failed while it used a GPU. If it has printed a CUDA error such as an "
        "illegal memory access, this finds the line: {}",
        pid, cuda::command_to_find_launch(options_.job)));
  }
} catch (const Error& error) {
  log::failure("look for a GPU's part in an exit", error);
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

void GpuDumps::forget(int pid) {
  with_seen_exception_.erase(pid);
  if (!options_.pipe_prefix.empty()) ::unlink((options_.pipe_prefix + std::to_string(pid)).c_str());
}

}  // namespace pyext::run
