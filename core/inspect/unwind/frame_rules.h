#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "inspect/symbols/libraries.h"

namespace pyext {

// How to get from a frame at one pc to its caller.
struct FrameRule {
  struct SavedRegister {
    int number = 0;
    std::vector<Dwarf_Op> operations;
    bool in_memory = true;  // the operations give its address rather than its value
  };

  std::vector<Dwarf_Op> cfa;
  std::vector<SavedRegister> saved;
  int return_register = 0;
  bool outermost = false;
  bool signal_trampoline = false;
  // If it says that the function has not touched the stack: for how many bytes before this pc.
  std::optional<uint64_t> untouched_for;
};

Answer to_answer(const FrameRule& rule);
void from_answer(const Answer& answer, FrameRule& rule);

// The rule of an object whose link-time addresses are the target's own.
std::optional<FrameRule> rule_in_object(Binary& object, Address pc);

// From the start of the function with unwind information at `pc` to the start of the next one.
std::optional<AddressRange> function_around(Address pc, Library& library);

// Call frame information through libdw, decoded once for each pc. Get it from Process::lasting.
class FrameRules {
 public:
  // Null if no library has a rule for the address.
  const FrameRule* at(Address pc, Libraries& libraries);

 private:
  struct Close {
    void operator()(Dwarf_CFI* table) const { dwarf_cfi_end(table); }
  };

  std::optional<FrameRule> decode(Library& library, Address pc);

  std::unordered_map<const Library*, std::unique_ptr<Dwarf_CFI, Close>> eh_frames_;
  std::unordered_map<Address, std::optional<FrameRule>> rules_;
};

}  // namespace pyext
