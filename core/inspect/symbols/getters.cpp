#include "inspect/symbols/getters.h"

#include <array>

#include "platform/elf/cursor.h"

namespace pyext {

std::optional<uint64_t> getter_result(Memory& memory, Address function, Address object) {
  const auto code = memory.try_read<std::array<char, 16>>(function);
  if (!code || arch::kElfMachine != EM_X86_64) return std::nullopt;
  std::string_view rest(code->data(), code->size());
  const auto skip = [&](std::string_view bytes) {
    const bool there = rest.starts_with(bytes);
    if (there) rest.remove_prefix(bytes.size());
    return there;
  };
  // The operand, if a ret follows it.
  const auto operand = [&]<class T>(T) -> std::optional<uint64_t> {
    if (rest[sizeof(T)] != '\xc3') return std::nullopt;
    return static_cast<uint64_t>(int64_t{Cursor(bytes_of(rest), "code").read<T>()});
  };
  skip("\xf3\x0f\x1e\xfa");  // endbr64
  std::optional<uint64_t> offset;
  if (skip("\x48\x8b\x47")) {  // mov rax, [rdi + offset]
    offset = operand(int8_t{});
  } else if (skip("\x48\x8b\x87")) {
    offset = operand(int32_t{});
  } else if (skip("\x48\x8d\x05")) {  // lea rax, [rip + distance]
    const auto distance = operand(int32_t{});
    if (distance)
      return function.value() + (code->size() - rest.size()) + sizeof(int32_t) + *distance;
  }
  return offset ? memory.try_read<uint64_t>(object + *offset) : std::nullopt;
}

}  // namespace pyext
