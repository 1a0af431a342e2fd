#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "platform/arch/registers.h"
#include "platform/elf/cursor.h"
#include "platform/linux/crash.h"
#include "platform/linux/mapping.h"
#include "platform/linux/user.h"

namespace pyext {

// What a core file says about its process besides memory.
struct CoreNotes {
  const Architecture* architecture = &host_architecture();  // to be set before add()
  int pid = 0;
  uint32_t uid = User::kNobody;
  uint32_t gid = User::kNobody;
  bool is_forked = false;
  std::vector<std::pair<int, Registers>> threads;
  std::optional<Crash> crash;
  std::vector<Mapping> mappings;
  Address vdso;
  Address entry;  // of the program
  std::vector<std::string> damage;

  // Adds the notes of one PT_NOTE segment. A damaged note is skipped and listed in `damage`.
  void add(Bytes segment);
};

}  // namespace pyext
