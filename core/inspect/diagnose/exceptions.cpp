#include "inspect/diagnose/exceptions.h"

#include <algorithm>

#include "inspect/symbols/getters.h"
#include "inspect/symbols/loader.h"
#include "inspect/values/knowledge.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr size_t kLongestWhat = 2000;

// Within libstdc++'s __cxa_exception, which starts with the type and which the object follows.
constexpr uint64_t kClassOffset = 80;
constexpr uint64_t kHeaderSize = 112;
constexpr uint64_t kGnuClass = 0x474e5543432b2b00;  // "GNUCC++", and 1 for one that is thrown again

Address message_of(Memory& memory, Address object, const DynamicType& type) {
  if (type.name == "char const*" || type.name == "char*" ||
      type.name.starts_with("std::__cxx11::basic_string<char,")) {
    return memory.read<Address>(object);
  }
  if (!type.is_a("std::exception")) return {};
  const auto what = memory.read<Address>(memory.read<Address>(object) + (2 * kWord));
  if (const auto result = getter_result(memory, what, object)) return Address(*result);
  // These keep it as their first member, whatever their what() adds.
  std::vector<std::string_view> known = from_all_packs(&Knowledge::exceptions_with_message_first);
  known.insert(known.end(), {"std::runtime_error", "std::logic_error"});
  const bool first =
      std::ranges::any_of(known, [&](std::string_view base) { return type.is_a(base); });
  return first ? memory.read<Address>(object + kWord) : Address();
}

}  // namespace

std::string Exception::text() const {
  return what.empty() ? type.name : fmt::format("{}: {}", type.name, what);
}

Exception read_exception(Memory& memory, Address object, Address type_info) {
  Exception exception{Rtti(memory).described_by(type_info)};
  try {
    const Address message = message_of(memory, object, exception.type);
    if (message) exception.what = trim(memory.read_string(message, kLongestWhat));
    if (exception.type.name == "int") exception.what = std::to_string(memory.read<int>(object));
  } catch (const ReadError& error) {
    exception.what = error.what();
  }
  return exception;
}

std::optional<Exception> current_exception(Process& process, Library& runtime,
                                           const Registers& registers) {
  Memory& memory = process.memory();
  for (const Address header :
       memory.words(ThreadLocals(process, runtime).block(registers), size_t{1} << 16)) {
    const uint64_t kind = header ? memory.try_read<uint64_t>(header + kClassOffset).value_or(0) : 0;
    if ((kind & ~uint64_t{1}) != kGnuClass) continue;
    try {
      const Address object =
          kind == kGnuClass ? header + kHeaderSize : memory.read<Address>(header);
      return read_exception(memory, object, memory.read<Address>(object - kHeaderSize));
    } catch (const ReadError& error) {
      log::trace("a thread-local word is not an exception: {}", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace pyext::diagnose
