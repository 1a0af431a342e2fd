// A FrameRule as the numbers of an Answer, in the order that docs/snapshot-format.md gives.

#include "inspect/unwind/frame_rules.h"
#include "support/error.h"

namespace pyext {
namespace {

constexpr size_t kNumbersOfOperation = 4;

void append_expression(const std::vector<Dwarf_Op>& operations, std::vector<uint64_t>& out) {
  out.push_back(operations.size());
  for (const Dwarf_Op& each : operations)
    out.insert(out.end(), {each.atom, each.number, each.number2, each.offset});
}

std::vector<Dwarf_Op> take_expression(const Answer& answer, size_t& at) {
  const size_t count = std::min(answer.number(at++), answer.numbers.size() / kNumbersOfOperation);
  std::vector<Dwarf_Op> operations(count);
  for (Dwarf_Op& each : operations) {
    each = {static_cast<uint8_t>(answer.number(at)), answer.number(at + 1), answer.number(at + 2),
            answer.number(at + 3)};
    at += kNumbersOfOperation;
  }
  return operations;
}

}  // namespace

Answer to_answer(const FrameRule& rule) {
  Answer answer{{static_cast<uint32_t>(rule.return_register), rule.outermost,
                 rule.signal_trampoline, rule.untouched_for.has_value(),
                 rule.untouched_for.value_or(0)}};
  append_expression(rule.cfa, answer.numbers);
  for (const FrameRule::SavedRegister& each : rule.saved) {
    answer.numbers.insert(answer.numbers.end(),
                          {static_cast<uint32_t>(each.number), each.in_memory});
    append_expression(each.operations, answer.numbers);
  }
  return answer;
}

void from_answer(const Answer& answer, FrameRule& rule) {
  rule.return_register = static_cast<int>(answer.number(0));
  rule.outermost = answer.number(1) != 0;
  rule.signal_trampoline = answer.number(2) != 0;
  if (answer.number(3) != 0) rule.untouched_for = answer.number(4);
  size_t at = 5;
  rule.cfa = take_expression(answer, at);
  while (at < answer.numbers.size()) {
    const uint64_t number = answer.number(at++);
    if (number >= Registers::kMostRegisters)
      throw Error("an unwind rule in the snapshot is damaged");
    const bool in_memory = answer.number(at++) != 0;
    rule.saved.push_back({static_cast<int>(number), take_expression(answer, at), in_memory});
  }
}

}  // namespace pyext
