#include "inspect/cpython/signal_handlers.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "inspect/cpython/runtime_search.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

// The table has no exported name, but this shape from Python 3.7 to 3.15. It has one entry for each
// signal, from 0. A handler is a function, SIG_DFL, SIG_IGN, or None for one of native code.
struct SignalEntry {
  uint64_t tripped;
  Object handler;
};
using SignalTable = std::array<SignalEntry, NSIG>;

bool is_signal_table(Types& types, Address at) try {
  Memory& memory = types.python().memory;
  const auto handler = [&](int signal) {
    const Address entry = at + (static_cast<uint64_t>(signal) * sizeof(SignalEntry));
    return memory.try_read<Address>(entry + kWord).value_or(Address());
  };
  // Nobody can change the handlers of SIGKILL and SIGSTOP.
  if (handler(0) || !handler(1) || handler(SIGKILL) != handler(SIGSTOP)) return false;
  const auto table = memory.read<SignalTable>(at);
  return std::all_of(table.begin() + 1, table.end(),
                     [](const SignalEntry& each) { return each.tripped <= 1 && each.handler; }) &&
         types.of(table[SIGKILL].handler).derives_from("int");
} catch (const ReadError& error) {
  log::trace("no table of signal handlers: {}", error.what());
  return false;
}

}  // namespace

std::optional<std::vector<int>> handled_signals(Types& types, Library& interpreter) {
  if (!interpreter.binary()) return std::nullopt;
  const auto table =
      search_variables(interpreter, [&](Address at) { return is_signal_table(types, at); });
  if (!table) return std::nullopt;
  const auto entries = types.python().memory.read<SignalTable>(*table);
  std::vector<int> signals;
  for (int signal = 1; signal < NSIG; ++signal) {
    const Type& type = types.of(entries.at(static_cast<size_t>(signal)).handler);
    const bool is_default = signal == SIGINT && type.derives_from("builtin_function_or_method");
    if (!is_default && !type.derives_from("int") && !type.derives_from("NoneType"))
      signals.push_back(signal);
  }
  return signals;
}

}  // namespace pyext::cpython
