#include "platform/linux/core_notes.h"

#include <elf.h>
#include <sys/procfs.h>

#include <bit>
#include <csignal>
#include <cstring>

#include "platform/elf/notes.h"
#include "platform/linux/procfs.h"

namespace pyext {
namespace {

void add_thread(CoreNotes& core, Cursor note) {
  // What comes before the registers is the same on all 64-bit architectures.
  elf_prstatus status{};
  const Bytes start = note.take(offsetof(elf_prstatus, pr_reg));
  std::memcpy(&status, start.data(), start.size());
  const Registers registers =
      Registers::from_kernel(*core.architecture, note.take(note.remaining()));
  // The kernel puts the thread that took the signal first, and repeats the signal for the others.
  if (core.threads.empty()) {
    core.crash = crash_from_signal(status.pr_pid, status.pr_cursig, SI_USER, Address());
    // In a core of gcore, which gives the pid before any thread, SIGTRAP is only a breakpoint.
    if (status.pr_cursig == SIGTRAP && core.pid == 0)
      core.crash = Crash{status.pr_pid, SIGTRAP, {}};
  }
  core.threads.emplace_back(status.pr_pid, registers);
}

void add_process(CoreNotes& core, Cursor note) {
  const auto info = note.read<elf_prpsinfo>();
  core.pid = info.pr_pid;
  core.uid = info.pr_uid;
  core.gid = info.pr_gid;
  core.is_forked = (info.pr_flag & procfs::kForkedWithoutExec) != 0;
}

// The note belongs to the thread before it. The kernel writes one, and gdb one for each thread.
void add_signal(CoreNotes& core, Cursor note) {
  if (core.threads.empty()) return;
  const int tid = core.threads.back().first;
  if (core.crash && (core.crash->tid != tid || core.crash->signal == SIGTRAP)) return;
  const auto info = note.read<siginfo_t>();
  const auto address = std::bit_cast<Address>(info.si_addr);
  core.crash = crash_from_signal(tid, info.si_signo, info.si_code, address);
}

void add_files(CoreNotes& core, Cursor note) {
  struct Entry {
    Address start;
    Address end;
    uint64_t page;
  };
  const auto count = note.read<uint64_t>();
  const auto page_size = note.read<uint64_t>();
  if (count > note.remaining() / sizeof(Entry)) throw Error("the list of files is damaged");
  Cursor entries(note.take(count * sizeof(Entry)), "the list of files");
  while (!entries.at_end()) {
    const auto entry = entries.read<Entry>();
    core.mappings.push_back(
        {{entry.start, entry.end}, entry.page * page_size, std::string(note.read_string())});
  }
}

void add_auxiliary_vector(CoreNotes& core, Cursor note) {
  while (!note.at_end()) {
    const auto key = note.read<uint64_t>();
    const auto value = note.read<Address>();
    if (key == AT_SYSINFO_EHDR) core.vdso = value;
    if (key == AT_ENTRY) core.entry = value;
  }
}

}  // namespace

void CoreNotes::add(Bytes segment) {
  for (const Note& note : parse_notes(segment)) {
    Cursor cursor(note.data, "a note");
    try {
      if (note.owner == "LINUX" && note.type == NT_ARM_TLS && !threads.empty()) {
        threads.back().second.set_thread_pointer(cursor.read<Address>());
      }
      if (note.owner != "CORE") continue;
      if (note.type == NT_PRSTATUS) add_thread(*this, cursor);
      if (note.type == NT_PRPSINFO) add_process(*this, cursor);
      if (note.type == NT_SIGINFO) add_signal(*this, cursor);
      if (note.type == NT_FILE) add_files(*this, cursor);
      if (note.type == NT_AUXV) add_auxiliary_vector(*this, cursor);
    } catch (const Error& error) {
      damage.emplace_back(error.what());
    }
  }
}

}  // namespace pyext
