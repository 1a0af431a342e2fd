#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "apps/run/error_output.h"
#include "apps/run/job_reader.h"
#include "packs/cuda/dump_settings.h"
#include "support/file.h"

namespace pyext::run {

struct GpuOptions {
  cuda::DumpSize dump = cuda::DumpSize::kNone;  // --cuda-core
  bool is_turned_off = false;                   // by --cuda-core=off
  std::string pipe_prefix;                      // of the pipes that the driver makes for that
  std::vector<std::string> job;                 // empty if pyext has not started it
};

// Sets the job's environment for --cuda-core. Returns the lines that tell the user of it.
std::vector<std::string> prepare_gpu_dumps(GpuOptions& options);

// Whether the job is to get the exit handler that shows pyext a CUDA error.
bool watches_for_cuda_errors(const GpuOptions& options);

// What a GPU adds to the reports of `pyext run`. A failure becomes a message.
class GpuDumps {
 public:
  GpuDumps(const GpuOptions& options, JobReader& reader, ErrorOutput& output)
      : options_(options), reader_(reader), output_(output) {}

  // Puts the job's own command into the advice on a CUDA error.
  void name_job(ProcessStacks& stacks) const;

  struct Dump {
    std::string path;
    std::string advice;  // on how to open it
  };
  // For a process that is held at its end. If the driver has dumped its GPU, adds what that shows.
  std::optional<Dump> explain(ProcessStacks& stacks);
  // After the report has been printed.
  void save_beside(const Dump& dump, const ProcessStacks& stacks);

  // The exit handler has shown the exception of this process.
  void note_exception(int pid) { with_seen_exception_.insert(pid); }
  // For a process that is held at a failing exit, and whose report, if any, has no cause. pyext may
  // have missed a CUDA error there.
  void after_unexplained_exit(int pid);

  // After a report on a job that runs on: says how to see its kernels.
  void offer_dump(const JobReading& job);
  // Removes the pipe of a process that has ended.
  void forget(int pid);

 private:
  std::optional<Dump> read_dump_of(ProcessStacks& stacks);

  const GpuOptions& options_;
  JobReader& reader_;
  ErrorOutput& output_;
  std::set<int> with_seen_exception_;
  bool has_advised_ = false;
  std::vector<FileId> reported_;  // Ranks may share the name of a dump.
};

}  // namespace pyext::run
