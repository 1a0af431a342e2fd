#include "platform/runtime/cxx_runtime.h"

#include <algorithm>
#include <array>

#include "platform/runtime/libcxx.h"
#include "platform/runtime/libstdcxx.h"

namespace pyext {
namespace {

constexpr std::array kCxxRuntimes{libstdcxx::kRuntime, libcxx::kRuntime};

// The virtual table of a std::exception.
struct ExceptionMethods {
  std::array<Address, 2> destructors;
  Address what;
};

}  // namespace

std::optional<ThrownObject> thrown_object(Memory& memory, Address header) {
  for (const CxxRuntime& runtime : kCxxRuntimes) {
    const auto tag = memory.try_read<uint64_t>(header + runtime.tag_offset);
    if (tag != runtime.tag && tag != runtime.dependent_tag) continue;
    const auto object = tag == runtime.tag
                            ? header + runtime.header_size
                            : memory.try_read<Address>(header + runtime.object_offset);
    const auto type =
        object ? memory.try_read<Address>(*object - runtime.header_size + runtime.type_offset)
               : std::nullopt;
    if (object && type) return ThrownObject{*object, *type};
  }
  return std::nullopt;
}

Address exception_message(Memory& memory, const Architecture& architecture, Address object,
                          const DynamicType& type,
                          std::span<const std::string_view> message_first) {
  if (type.name == "char const*" || type.name == "char*") return memory.read<Address>(object);
  for (const CxxRuntime& runtime : kCxxRuntimes) {
    if (type.name.starts_with(runtime.string_type)) return runtime.string_text(memory, object);
  }
  if (!type.is_a("std::exception")) return {};
  const Address what = memory.read<ExceptionMethods>(memory.read<Address>(object)).what;
  if (const auto result = architecture.getter_result(memory, what, object)) return Address(*result);
  // These keep the message just after their virtual table pointer, whatever their what() adds.
  const auto is_a = [&](std::string_view base) { return type.is_a(base); };
  const bool first = is_a("std::runtime_error") || is_a("std::logic_error") ||
                     std::ranges::any_of(message_first, is_a);
  return first ? memory.read<Address>(object + kWord) : Address();
}

}  // namespace pyext
