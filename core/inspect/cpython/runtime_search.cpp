#include "inspect/cpython/runtime_search.h"

#include <algorithm>
#include <array>

#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

// Every interpreter has this text, since it reads that variable.
constexpr std::string_view kMark = "PYTHONHOME";
constexpr int64_t kSmallestInterpreter = int64_t{1} << 20;
constexpr int64_t kLargestSearch = int64_t{256} << 20;
constexpr size_t kStep = size_t{1} << 16;

}  // namespace

std::optional<Address> search_variables(Library& library,
                                        const std::function<bool(Address)>& is_wanted) {
  constexpr uint64_t kLargestSegment = uint64_t{64} << 20;
  uint64_t left = kLargestSegment;
  for (const Elf64_Phdr& segment : library.binary()->elf().segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const Address start = library.load_address(segment.p_vaddr / kWord * kWord);
    const uint64_t size = std::min(segment.p_memsz, left);
    left -= size;
    for (Address at = start; at < start + size; at = at + kWord) {
      check_interrupt();
      if (is_wanted(at)) return at;
    }
  }
  return std::nullopt;
}

bool may_hold_interpreter(Target& target, AddressRange image) {
  const int64_t size = image.end - image.start;
  if (size < kSmallestInterpreter) return false;
  std::string buffer(kStep + kMark.size(), '\0');
  for (Address at = image.start; at < image.end; at = at + kStep) {
    check_interrupt();
    const size_t wanted = std::min(buffer.size(), static_cast<size_t>(image.end - at));
    const std::string_view text(
        buffer.data(), target.read(at, std::as_writable_bytes(std::span(buffer).first(wanted))));
    if (at == image.start && !text.starts_with(ELFMAG)) return false;
    if (size > kLargestSearch || contains(text, kMark)) return true;
  }
  return false;
}

std::optional<Address> find_runtime_by_cookie(Library& interpreter, Memory& memory) {
  return search_variables(interpreter, [&](Address at) {
    const auto text = memory.try_read<std::array<char, kDebugCookie.size()>>(at);
    return text && std::ranges::equal(*text, kDebugCookie);
  });
}

std::optional<Address> find_runtime_by_shape(Library& interpreter, Memory& memory,
                                             const Layout& layout) {
  const auto pointer = [&](Address at) { return memory.try_read<Address>(at).value_or(Address()); };
  return search_variables(interpreter, [&](Address at) {
    const Remote<RuntimeState> runtime(at);
    const int initialized =
        memory.try_read<int>(layout.runtime.initialized.in(runtime)).value_or(-1);
    if (initialized != 0 && initialized != 1) return false;
    // The newest interpreter and the main one stand side by side. The main one has the id 0.
    const Address list = layout.runtime.interpreters.in(runtime);
    const Remote<InterpreterState> main(pointer(list + kWord));
    if (!main || !pointer(list) || memory.try_read<int64_t>(layout.interpreter.id.in(main)) != 0)
      return false;
    const auto has_own_thread = [&](Remote<InterpreterState> each) {
      const Remote<ThreadState> thread(pointer(layout.interpreter.threads.in(each)));
      return thread && pointer(layout.thread.interpreter.in(thread)) == each;
    };
    const Remote<InterpreterState> newest(pointer(list));
    return has_own_thread(main) && (newest == main || has_own_thread(newest));
  });
}

}  // namespace pyext::cpython
