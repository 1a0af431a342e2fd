#include "apps/run/launcher.h"

#include <unistd.h>

#include "platform/linux/procfs.h"
#include "support/environment.h"
#include "support/text.h"

namespace pyext::run {

Task own_task() {
  const auto number = [](const char* name) {
    return parse_unsigned(environment(name)).value_or(0);
  };
  const auto mpi = [&](const char* count, const char* local_rank, const char* local_count) {
    return Task{number(count), number(local_rank) == 0, number(count) == number(local_count),
                number(local_count)};
  };
  const std::string parent = " " + procfs::name(::getppid(), ::getppid()) + " ";
  if (parent == " slurmstepd ")
    return {number("SLURM_NTASKS"), number("SLURM_LOCALID") == 0, number("SLURM_NNODES") <= 1,
            split(environment("SLURM_GTIDS"), ',').size()};
  if (parent == " hydra_pmi_proxy ") return mpi("PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS");
  if (!contains(" orted prted mpirun mpiexec orterun prterun ", parent)) return {};
  return mpi("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE");
}

}  // namespace pyext::run
