#include "control/stub.h"

#include <algorithm>

#include "control/stub_code.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/stack/stack.h"
#include "platform/linux/ptrace_rights.h"

namespace pyext::control {
namespace {

constexpr uint64_t kSmallestPage = 4096;
constexpr uint64_t kAlignment = 16;

uint64_t round_up(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

// Memory that is mapped with a read-only segment, but lies after its end.
struct Padding {
  Address start;
  std::string unused;  // what is there as long as nobody has written to it
  bool executable = false;
};

void add_paddings(Library& library, std::vector<Padding>& out) {
  if (!library.is_loaded() || library.path() == kVdsoName || !library.binary()) return;
  const ElfFile& elf = library.binary()->elf();
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0 ||
        segment.p_memsz != segment.p_filesz)
      continue;
    const uint64_t start = round_up(segment.p_vaddr + segment.p_memsz, kAlignment);
    const uint64_t end = round_up(start, kSmallestPage);
    const auto overlaps = [&](const Elf64_Phdr& other) {
      return other.p_type == PT_LOAD && other.p_vaddr < end &&
             other.p_vaddr + other.p_memsz > start;
    };
    const uint64_t offset = segment.p_offset + (start - segment.p_vaddr);
    if (std::ranges::any_of(elf.segments(), overlaps)) continue;
    // Without the file, only padding that is all zeros counts as unused.
    if (library.has_file() && offset > elf.bytes().size()) continue;
    std::string unused(library.has_file() ? text_of(elf.bytes()).substr(offset, end - start) : "");
    unused.resize(end - start);
    out.push_back({library.load_address(start), std::move(unused), (segment.p_flags & PF_X) != 0});
  }
}

// Those of the files that stay loaded for as long as Python does.
std::vector<Padding> paddings(Process& process, Library& interpreter) {
  std::vector<Padding> found;
  add_paddings(interpreter, found);
  for (Library& library : process.libraries().all()) {
    if (&library != &interpreter && library.is_c_runtime()) add_paddings(library, found);
  }
  return found;
}

// An earlier debugger may have put the same bytes there. Other bytes belong to some other tool.
Address store(const std::string& bytes, bool executable, std::vector<Padding>& free, Memory& memory,
              Transaction& change) {
  for (Padding& padding : free) {
    if ((executable && !padding.executable) || padding.unused.size() < bytes.size()) continue;
    std::string present(bytes.size(), '\0');
    if (!memory.try_read(padding.start, std::as_writable_bytes(std::span(present))) ||
        (present != bytes && !padding.unused.starts_with(present)))
      continue;
    const Address start = padding.start;
    change.write(start, bytes);
    padding.start = start + round_up(bytes.size(), kAlignment);
    padding.unused.erase(0, round_up(bytes.size(), kAlignment));
    return start;
  }
  throw Error(
      "pyext cannot stop in Python code: neither this Python nor its C library has {} spare bytes "
      "after a segment. Use native breakpoints, or another build of Python.",
      bytes.size());
}

}  // namespace

Stub Stub::place(Process& process, const cpython::Installation& installation,
                 std::string_view source, Transaction& change) {
  if (const std::string why = why_no_stub(process.architecture()); !why.empty()) throw Error(why);
  const StubCode code = stub_code();
  if (!installation.python) throw Error(installation.problem);
  StubData data{};
  for (size_t i = 0; i < kStubFunctions.size(); ++i)
    data.functions.at(i) = interpreter_function(*installation.library, kStubFunctions.at(i));
  const cpython::Python& python = *installation.python;
  data.main_thread = python.layout.pending.main_thread.in(python.runtime);
  if (python.layout.minor == 7)  // Its signal module has a variable of its own.
    data.main_thread = installation.library->find("main_thread").value_or(data.main_thread);
  // Under a hook, 3.11 retries a function's first instruction for as long as the eval breaker is
  // set, and only the main thread would clear it. Py_AddPendingCall sets it again.
  if (python.layout.minor == 11) {
    data.eval_breaker = python.layout.pending.interpreter_breaker.in(
        cpython::read_runtime(python).interpreters.back().address);
  }
  std::ranges::copy(kAgentFile, data.file_name.begin());

  std::vector<Padding> free = paddings(process, *installation.library);
  // Executable room is scarcer, so the data takes it last.
  std::ranges::stable_sort(free, {}, &Padding::executable);
  const Address constants =
      store(bytes_of(data) + std::string(source) + '\0', false, free, process.memory(), change);
  return {
      store(std::string(code.bytes) + bytes_of(constants), true, free, process.memory(), change),
      constants};
}

Address place_beside_stub(Process& process, Library& interpreter, const std::string& code,
                          Transaction& change) {
  std::vector<Padding> free = paddings(process, interpreter);
  for (Padding& padding : free) {
    const size_t skipped = padding.unused.size() - std::min(padding.unused.size(), code.size());
    padding.start = padding.start + skipped;
    padding.unused.erase(0, skipped);
  }
  return store(code, true, free, process.memory(), change);
}

Address Stub::detour() const {
  return start_;
}

Address Stub::return_slot(Address sp) {
  return sp - stub_code().return_slot;
}

Address Stub::function() const {
  return start_ + stub_code().function;
}

Address Stub::done() const {
  return start_ + stub_code().done;
}

bool Stub::contains(Address pc) const {
  return AddressRange{start_, start_ + stub_code().bytes.size()}.contains(pc);
}

bool Stub::is_intact(Memory& memory) const {
  return memory.try_read<Address>(start_ + stub_code().bytes.size()) == data_;
}

std::string why_no_stub(const Architecture& architecture) {
  if (is_gvisor()) {
    return "Python breakpoints and steps do not work under gVisor, where a program can crash after "
           "a breakpoint. Use `pyext run` or `pyext dump`.";
  }
  if (&architecture == &host_architecture() && !stub_code().bytes.empty()) return "";
  return "Python breakpoints and steps work only on x86-64. Stop at a native function instead; "
         "py-native-bt and py-print work there.";
}

Address interpreter_function(Library& interpreter, std::string_view name) {
  const auto found = interpreter.find(name);
  if (!found) throw Error("this Python has no {}, so pyext cannot stop in Python code.", name);
  return *found;
}

}  // namespace pyext::control
