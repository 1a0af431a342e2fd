#include "control/raise_stop.h"

#include "control/python_place.h"
#include "support/text.h"

namespace pyext::control {

// The numbers are those of the watches, a semicolon, and the fields of the origin.
Action on_raise(const Message& message, RaiseTable& table, const NativeErrors& errors, Host& host) {
  const std::vector<std::string_view> halves = split(message.numbers, ';');
  std::string_view rest = halves.back();
  NativeErrors::Origin origin{.text = message.text};
  origin.code = Address(parse_unsigned(take_word(rest)).value_or(0));
  origin.instruction = parse_signed(take_word(rest)).value_or(-1);
  while (const auto type = parse_unsigned(take_word(rest))) origin.types.emplace_back(*type);

  Action action;
  const int tid = host.selected_thread();
  for (const std::string_view word : split(halves.front(), ' ')) {
    const RaiseWatch* watch = table.on_hit(static_cast<int>(parse_signed(word).value_or(0)));
    if (!watch || action.stops()) continue;
    action.reasons.emplace_back(ExceptionRaised{watch->number, tid, message.text,
                                                watch->when == RaiseWatch::When::kUncaught,
                                                errors.find(tid, origin)});
  }
  if (action.stops()) action.place = python_place(host);
  return action;
}

}  // namespace pyext::control
