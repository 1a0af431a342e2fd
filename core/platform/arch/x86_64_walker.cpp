// The CodeWalker of x86-64: see code_walker.h.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "platform/arch/code_walker.h"
#include "platform/arch/x86_64_effects.h"

namespace pyext::x86_64 {
namespace {

// What is known at one point of one way through the code.
struct Way {
  Registers registers;
  std::map<Address, std::optional<Address>> stored;  // on the stack, since the walk began
  bool passed_call = false;
};

class Walker final : public CodeWalker {
 public:
  explicit Walker(Memory& memory) : memory_(memory) {}

  void allow(size_t instructions) override { allowed_ = instructions; }

  std::vector<Registers> walk_to_returns(const Registers& frame, bool in_call) override {
    // After the first return, the walk goes on for a while to see whether others agree.
    constexpr size_t kSecondOpinion = 200;
    std::vector<Registers> callers;
    size_t left = SIZE_MAX;
    begin({frame, {}, in_call}, {frame.sp() - kRedZone, frame.sp() + kLargestFrame});
    walk([&](Way& way, const Effect& effect) {
      if (left == 0) return Next::kFinish;
      --left;
      if (effect.kind != Effect::Kind::kReturn) return Next::kGoOn;
      const Address slot = way.registers.sp();
      // Past a call that never returns lies the next function, whose return would be misaligned.
      const bool fits = slot >= frame.sp() && (!way.passed_call || is_aligned_for_entry(slot));
      if (const auto address = fits ? load(way, slot) : std::nullopt) {
        Registers& caller = callers.emplace_back(way.registers.callee_saved());
        caller.set_pc(*address);
        caller.set_sp(slot + kWord + effect.from.value);
        left = std::min(left, kSecondOpinion);
      }
      return Next::kLeaveWay;
    });
    if (heights_differ_) callers.clear();
    return callers;
  }

  std::optional<Arrival> walk_from_entry(AddressRange function, Address slot,
                                         const Registers& frame) override {
    if (!is_aligned_for_entry(slot)) return std::nullopt;
    Way start{Registers(frame.architecture()), {}, false};
    for (const int number : frame.architecture().abi().callee_saved)
      start.registers.set(number, token_of(number));
    start.registers.set_pc(function.start);
    start.registers.set_sp(slot);
    begin(std::move(start), {});
    std::optional<Arrival> arrival;
    walk([&](Way& way, const Effect& /*effect*/) {
      if (way.registers.pc() == frame.pc())
        arrival = {way.registers.sp(), caller_at_arrival(way, slot, frame)};
      return function.contains(way.registers.pc()) ? Next::kGoOn : Next::kLeaveWay;
    });
    return heights_differ_ || lost_stack_ || allowed_ == 0 ? std::nullopt : arrival;
  }

 private:
  enum class Next : uint8_t { kGoOn, kLeaveWay, kFinish };
  struct Visit {
    Address sp;
    bool passed_call = false;
  };

  static constexpr uint64_t kRedZone = 128;
  static constexpr uint64_t kLargestFrame = uint64_t{8} << 20;
  static constexpr size_t kMostStores = 64;
  static constexpr size_t kMostEffectsKept = 100'000;

  static bool is_aligned_for_entry(Address slot) { return slot.value() % 16 == kWord; }
  // Stands for the value that the caller had in a register. It is no valid address.
  static Address token_of(int number) {
    return Address(0x5a5a'0000'0000'0000 + (static_cast<uint64_t>(number) << 40));
  }

  void begin(Way way, AddressRange readable) {
    ways_.clear();
    ways_.push_back(std::move(way));
    visits_.clear();
    readable_ = readable;
    heights_differ_ = lost_stack_ = false;
    if (effects_.size() > kMostEffectsKept) effects_.clear();
  }

  // Shows each instruction that can be reached to `look`, once and before it takes effect.
  template <class Look>
  void walk(const Look& look) {
    while (!ways_.empty()) {
      Way way = std::move(ways_.back());
      ways_.pop_back();
      while (allowed_ > 0 && is_first_visit(way)) {
        --allowed_;
        const auto [entry, is_new] = effects_.try_emplace(way.registers.pc());
        if (is_new) entry->second = effect_at(memory_, way.registers.pc());
        const Next next = look(way, entry->second);
        if (next == Next::kFinish) return;
        if (next == Next::kLeaveWay || !apply(entry->second, way)) break;
      }
    }
  }

  bool is_first_visit(const Way& way) {
    const auto [earlier, is_new] =
        visits_.try_emplace(way.registers.pc(), Visit{way.registers.sp(), way.passed_call});
    // As in a loop that grows the stack. The way past a call that never returns proves nothing.
    if (earlier->second.sp != way.registers.sp() && !earlier->second.passed_call &&
        !way.passed_call)
      heights_differ_ = true;
    return is_new;
  }

  // Returns whether the way goes on.
  bool apply(const Effect& effect, Way& way) {
    using enum Effect::Kind;
    Registers& registers = way.registers;
    const Address pc = registers.pc();
    const Address sp = registers.sp();
    registers.set_pc(effect.end);
    switch (effect.kind) {
      case kReturn:
      case kStop:
        return false;
      case kJump: {
        const auto target = jump_target(way, effect.from);
        if (target) registers.set_pc(*target);
        return target.has_value();
      }
      case kBranch:
        branch(way, pc, Address(effect.from.value));
        return true;
      case kCall:
        registers = registers.callee_saved();
        registers.set_pc(effect.end);
        registers.set_sp(sp);
        way.passed_call = true;
        return true;
      case kPush:
        store(way, sp - kWord, value_at(way, effect.from));
        registers.set_sp(sp - kWord);
        break;
      case kPop:
        registers.set_sp(sp + kWord);
        assign(way, effect.to, load(way, sp));
        break;
      case kLeave: {
        const auto record = registers.frame_pointer();
        assign(way, {Effect::Place::Kind::kRegister, kRbp},
               record ? load(way, *record) : std::nullopt);
        assign(way, {Effect::Place::Kind::kRegister, kRsp},
               record ? std::optional(*record + kWord) : std::nullopt);
        break;
      }
      default:
        assign(way, effect.to, result_of(effect, way));
    }
    for (int number = 0; (effect.clobbers >> number) != 0; ++number) {
      if ((effect.clobbers >> number) & 1) registers.forget(number);
    }
    lost_stack_ = lost_stack_ || !registers.sp();
    return static_cast<bool>(registers.sp());
  }

  // A jump ahead comes first, as the shortest way out. So does a tight loop, to see what it does.
  void branch(Way& way, Address pc, Address target) {
    constexpr int64_t kTightLoop = 32;
    ways_.push_back(way);
    (target - pc > -kTightLoop ? way : ways_.back()).registers.set_pc(target);
  }

  // Nothing for a jump through a table, or for one that stands in for a return.
  std::optional<Address> jump_target(const Way& way, const Effect::Place& place) {
    if (place.kind == Effect::Place::Kind::kMemory && place.base < 0)
      return memory_.try_read<Address>(Address(place.value));
    const auto target = value_at(way, place);
    const bool returns = target && place.kind != Effect::Place::Kind::kConstant &&
                         way.registers.architecture().follows_call(memory_, *target);
    return returns ? std::nullopt : target;
  }

  std::optional<Address> result_of(const Effect& effect, const Way& way) {
    using enum Effect::Kind;
    if (effect.kind == kOther) return std::nullopt;
    if (effect.kind == kLoadAddress) return location_of(way, effect.from);
    const auto right = value_at(way, effect.from);
    if (effect.kind == kMove) return right;
    const auto left = value_at(way, effect.to);
    if (!left || !right) return std::nullopt;
    if (effect.kind == kAnd) return Address(left->value() & right->value());
    return effect.kind == kAdd ? *left + right->value() : *left - right->value();
  }

  static std::optional<Address> location_of(const Way& way, const Effect::Place& place) {
    if (place.kind != Effect::Place::Kind::kMemory) return std::nullopt;
    const auto base = place.base < 0 ? Address() : way.registers.get(place.base);
    return base ? std::optional(*base + place.value) : std::nullopt;
  }

  std::optional<Address> value_at(const Way& way, const Effect::Place& place) {
    if (place.kind == Effect::Place::Kind::kConstant) return Address(place.value);
    if (place.kind == Effect::Place::Kind::kRegister) return way.registers.get(place.base);
    const auto address = location_of(way, place);
    return address ? load(way, *address) : std::nullopt;
  }

  std::optional<Address> load(const Way& way, Address address) {
    if (const auto found = way.stored.find(address); found != way.stored.end())
      return found->second;
    return readable_.contains(address) ? memory_.try_read<Address>(address) : std::nullopt;
  }

  // Saved registers come first, so the stores beyond the limit are those of variables.
  static void store(Way& way, Address address, std::optional<Address> value) {
    if (way.stored.size() < kMostStores || way.stored.contains(address))
      way.stored[address] = value;
  }

  static void assign(Way& way, const Effect::Place& place, std::optional<Address> value) {
    if (place.kind == Effect::Place::Kind::kRegister) {
      if (value) way.registers.set(place.base, *value);
      if (!value) way.registers.forget(place.base);
    } else if (const auto address = location_of(way, place)) {
      if (place.base == kRsp || place.base == kRbp) store(way, *address, value);
    }
  }

  // Each of the caller's registers is where the walk has seen its token go.
  Registers caller_at_arrival(const Way& way, Address slot, const Registers& frame) {
    Registers caller(frame.architecture());
    for (const int number : frame.architecture().abi().callee_saved) {
      auto value = way.registers.get(number) == token_of(number) ? frame.get(number) : std::nullopt;
      for (const auto& [address, stored] : way.stored) {
        if (stored == token_of(number) && address >= way.registers.sp() - kRedZone)
          value = memory_.try_read<Address>(address);
      }
      if (value) caller.set(number, *value);
    }
    caller.set_pc(memory_.try_read<Address>(slot).value_or(Address()));
    caller.set_sp(slot + kWord);
    return caller;
  }

  Memory& memory_;
  std::unordered_map<Address, Effect> effects_;
  size_t allowed_ = 0;

  std::vector<Way> ways_;  // that are still to be walked
  std::unordered_map<Address, Visit> visits_;
  AddressRange readable_;  // the part of the stack that holds now what it will hold on the way
  bool heights_differ_ = false;
  bool lost_stack_ = false;
};

}  // namespace

std::unique_ptr<CodeWalker> X86::code_walker(Memory& memory) const {
  return std::make_unique<Walker>(memory);
}

}  // namespace pyext::x86_64
