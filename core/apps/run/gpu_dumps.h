#pragma once

#include <optional>
#include <string>
#include <vector>

#include "apps/run/error_output.h"
#include "apps/run/job_reader.h"
#include "packs/cuda/dump_settings.h"
#include "support/file.h"

namespace pyext::run {

struct GpuOptions {
  cuda::DumpSize dump = cuda::DumpSize::kNone;  // --cuda-core
  std::string pipe_prefix;                      // of the pipes that the driver makes for that
  std::vector<std::string> job;                 // empty if pyext has not started it
};

// Sets the job's environment for --cuda-core. Returns the lines that tell the user of it.
std::vector<std::string> prepare_gpu_dumps(GpuOptions& options);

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

  // After a report on a job that runs on: says how to see its kernels.
  void offer_dump(const JobReading& job);
  // Removes the pipe of a process that has ended.
  void forget(int pid) const;

 private:
  std::optional<Dump> read_dump_of(ProcessStacks& stacks);

  const GpuOptions& options_;
  JobReader& reader_;
  ErrorOutput& output_;
  std::vector<FileId> reported_;  // Ranks may share the name of a dump.
};

}  // namespace pyext::run
