#pragma once

#include <optional>
#include <vector>

#include "apps/run/signals.h"
#include "inspect/report/unreadable.h"
#include "inspect/stack/merge.h"
#include "inspect/symbols/binary.h"

namespace pyext::run {

// Whether the processes of a reading still stand as it shows them.
enum class Moment : uint8_t { kNow, kEarlier };

struct JobReading {
  std::vector<ProcessStacks> processes;
  std::vector<UnreadableProcess> unreadable;
};

// Reads live processes for the thread that traces them. They stay stopped until that thread
// handles its events again.
class JobReader {
 public:
  JobReader(Detail detail, std::optional<size_t> locals_length)
      : detail_(detail), locals_length_(locals_length) {}

  Detail detail() const { return detail_; }
  std::optional<size_t> locals_length() const { return locals_length_; }
  // For a reading of the caller's own, after which it calls tidy().
  BinaryCache& binaries();
  void tidy() { binaries_.drop_deleted(); }

  // Throws an Error if the process cannot be read.
  ProcessStacks read_one(int pid, const std::optional<Crash>& crash);

  struct Request {
    std::vector<int> traced;
    std::vector<int> others;  // that another tracer has, and that are read while they run
    Clock::duration limit;    // after which the rest are only listed as unreadable
    bool spares_memory = false;
  };
  // Stops all that are traced before it reads the first, so that they show one moment.
  JobReading read(const Request& request);

 private:
  Detail detail_;
  std::optional<size_t> locals_length_;
  BinaryCache binaries_;
};

// Even a program that embeds Python maps its library, or some of its extension modules.
bool maps_python(int tid);
// In seconds since 1970, and up to a clock tick early. Negative if the process is gone.
double started_at(int pid);

}  // namespace pyext::run
