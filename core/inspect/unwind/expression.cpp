#include "inspect/unwind/expression.h"

#include <dwarf.h>

#include <array>

namespace pyext {
namespace {

std::optional<uint64_t> apply_binary(uint8_t atom, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  const auto signed_right = static_cast<int64_t>(right);
  switch (atom) {
    case DW_OP_plus:
      return left + right;
    case DW_OP_minus:
      return left - right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_and:
      return left & right;
    case DW_OP_or:
      return left | right;
    case DW_OP_xor:
      return left ^ right;
    case DW_OP_shl:
      return left << (right % 64);
    case DW_OP_shr:
      return left >> (right % 64);
    case DW_OP_eq:
      return left == right;
    case DW_OP_ne:
      return left != right;
    case DW_OP_ge:
      return signed_left >= signed_right;
    case DW_OP_gt:
      return signed_left > signed_right;
    case DW_OP_le:
      return signed_left <= signed_right;
    case DW_OP_lt:
      return signed_left < signed_right;
    default:
      return std::nullopt;
  }
}

class Machine {
 public:
  Machine(const Registers& registers, Address cfa, Memory& memory)
      : registers_(registers), cfa_(cfa), memory_(memory) {}

  bool run(const Dwarf_Op& op) {
    const uint8_t atom = op.atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return push(atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return push(op.number);
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
      return push_register(atom - DW_OP_breg0, op.number);
    }
    if (atom == DW_OP_bregx) return push_register(op.number, op.number2);
    if (atom == DW_OP_regx) return push_register(op.number, 0);
    if (atom == DW_OP_call_frame_cfa) return push(cfa_.value());
    if (atom == DW_OP_stack_value || atom == DW_OP_nop) return true;

    if (depth_ == 0) return false;
    const uint64_t top = stack_.at(--depth_);
    if (atom == DW_OP_drop) return true;
    if (atom == DW_OP_dup) return push(top) && push(top);
    if (atom == DW_OP_plus_uconst) return push(top + op.number);
    if (atom == DW_OP_deref) return push(memory_.try_read<uint64_t>(Address(top)));
    return depth_ > 0 && push(apply_binary(atom, stack_.at(--depth_), top));
  }

  std::optional<Address> result() const {
    if (depth_ == 0) return std::nullopt;
    return Address(stack_.at(depth_ - 1));
  }

 private:
  bool push(std::optional<uint64_t> value) {
    if (!value || depth_ == stack_.size()) return false;
    stack_.at(depth_++) = *value;
    return true;
  }

  bool push_register(uint64_t number, uint64_t offset) {
    const auto value = registers_.get(static_cast<int>(number));
    return value && push(value->value() + offset);
  }

  const Registers& registers_;
  Address cfa_;
  Memory& memory_;
  std::array<uint64_t, 16> stack_{};
  size_t depth_ = 0;
};

}  // namespace

std::optional<Address> evaluate(std::span<const Dwarf_Op> operations, const Registers& registers,
                                Address cfa, Memory& memory) {
  // Nearly all rules have one of these two forms.
  if (operations.size() == 1 && operations[0].atom == DW_OP_bregx) {
    const auto base = registers.get(static_cast<int>(operations[0].number));
    return base ? std::optional(*base + operations[0].number2) : std::nullopt;
  }
  if (operations.size() == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
      operations[1].atom == DW_OP_plus_uconst)
    return cfa + operations[1].number;
  Machine machine(registers, cfa, memory);
  for (const Dwarf_Op& operation : operations) {
    if (!machine.run(operation)) return std::nullopt;
  }
  return machine.result();
}

}  // namespace pyext
