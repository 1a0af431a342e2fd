#include "inspect/diagnose/exceptions.h"

#include "inspect/symbols/loader.h"
#include "inspect/values/knowledge.h"
#include "platform/runtime/cxx_runtime.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {

std::string Exception::text() const {
  return what.empty() ? type.name : fmt::format("{}: {}", type.name, what);
}

Exception read_exception(Process& process, Address object, Address type_info) {
  constexpr size_t kLongestWhat = 2000;
  Memory& memory = process.memory();
  Exception exception{Rtti(memory).described_by(type_info)};
  try {
    const Address message =
        exception_message(memory, process.architecture(), object, exception.type,
                          from_all_packs(&Knowledge::exceptions_with_message_first));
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
    const auto thrown = header ? thrown_object(memory, header) : std::nullopt;
    if (!thrown) continue;
    try {
      return read_exception(process, thrown->object, thrown->type_info);
    } catch (const ReadError& error) {
      log::trace("a thread-local word is not an exception: {}", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace pyext::diagnose
