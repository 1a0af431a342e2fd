#pragma once

// All that pyext knows about one kind of processor: its registers, its calling convention and its
// machine code. No code outside this folder names a register or an opcode. It asks the target's
// Architecture, which is chosen at run time:
//
//   const Architecture& cpu = process.architecture();
//   if (cpu.follows_call(memory, address)) ...
//
// To add an architecture:
//   1. Write a file like aarch64.cpp. It needs a RegisterTable, an Abi and the two pure methods.
//      With those, stacks can be unwound.
//   2. List it in all_architectures().
//   3. Override the other methods as far as you can. Each has a default that means "unknown", and
//      a diagnosis then says less.
//   4. Add its cases to tests/unit/architecture_test.cpp.
// Python breakpoints also need a stub: see control/stub_code.h.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "platform/elf/cursor.h"
#include "platform/memory/memory.h"

namespace pyext {

class CodeWalker;
class Registers;

// Registers go by their DWARF numbers. The thread pointer has none, and comes last.
struct RegisterTable {
  std::span<const std::string_view> names;  // as debuggers spell them
  // Each register's place among the words of the kernel's user_regs_struct; -1 if it is not there.
  std::span<const int> kernel_slots;
  int program_counter = 0;
  int stack_pointer = 0;
  int frame_pointer = 0;
  int thread_pointer = 0;
  std::optional<int> link_register;  // nothing if a call pushes the return address instead

  int count() const { return static_cast<int>(names.size()); }
};

// How functions, system calls and threads use the registers.
struct Abi {
  std::span<const int> arguments;
  std::span<const int> system_call_arguments;
  std::span<const int> callee_saved;
  uint64_t red_zone = 0;  // bytes that a function may use below the stack pointer
  // If so, the thread-local blocks of the libraries that load at the start lie below the thread
  // pointer. If not, they lie above it, and the pthread structure ends there.
  bool thread_pointer_is_pthread = false;
  // From the thread pointer to the word that points to the thread's table of thread-local blocks.
  uint64_t thread_vector_offset = 0;
  // Whether the unused high bits of a saved return address may hold a signature.
  bool signs_return_addresses = false;
  // Whether __builtin_trap() is a breakpoint instruction, and so raises SIGTRAP.
  bool compiler_trap_is_breakpoint = false;
  std::string_view breakpoint;  // the instruction that debuggers plant
  // A register that holds nothing as a function with fixed arguments starts, and a jump through it.
  std::string_view scratch_register;
  std::string_view scratch_jump;
  std::string_view system_call;  // the instruction
  int system_call_number = 0;    // the register that holds it
  uint64_t entry_code_size = 0;  // of glibc's _start
  // Whether pyext's readers of native arguments have been checked on this architecture.
  bool arguments_are_read = false;
  // How many hardware watchpoints a thread has, each for an aligned 1, 2, 4 or 8 bytes, which stop
  // it just after the access. 0 if pyext does not use them on this architecture.
  size_t watchpoints = 0;
};

// The few kinds of instruction that tell why a fault happened.
enum class InstructionKind : uint8_t {
  kOther,
  kCompilerTrap,
  kPrivileged,
  kReturn,
  kReturnCheck,  // of the signature of a return address
  kDivision
};

// A fault, as the siginfo of its signal would have described it.
struct Fault {
  int code = 0;  // si_code; 0 if it is not known
  std::optional<Address> address;
};

// An operand of an instruction that lies in memory.
struct MemoryAccess {
  Address address;
  Address base;  // the pointer to which the instruction adds an index or an offset
};

// Where a thread can go from one instruction.
struct Flow {
  enum class Kind : uint8_t { kNext, kCall, kJump, kBranch, kReturn, kStop };

  Kind kind = Kind::kStop;
  Address next;    // the instruction after it; null if this one cannot be decoded
  Address target;  // past any stub of the linker; null if it depends on a register that is unknown
  Address loaded;  // a constant that it puts into a register, and that may be a function's address
};

class Architecture {
 public:
  Architecture(std::string_view name, uint16_t elf_machine, RegisterTable registers, Abi abi)
      : name_(name), elf_machine_(elf_machine), registers_(registers), abi_(abi) {}
  virtual ~Architecture() = default;

  std::string_view name() const { return name_; }
  uint16_t elf_machine() const { return elf_machine_; }
  const RegisterTable& registers() const { return registers_; }
  const Abi& abi() const { return abi_; }
  // How many bytes a call instruction puts on the stack.
  uint64_t pushed_by_call() const { return registers_.link_register ? 0 : kWord; }

  // Whether the instruction that ends at `address` is a call.
  virtual bool follows_call(Memory& memory, Address address) const = 0;
  // Whether a thread that is blocked in a system call can have this pc.
  virtual bool is_at_system_call(Memory& memory, Address pc) const = 0;
  // Whether this is the code to which a signal handler returns. It may lack unwind information.
  virtual bool is_signal_trampoline(Memory& /*memory*/, Address /*pc*/) const { return false; }

  virtual InstructionKind kind_of_instruction(Memory& /*memory*/, Address /*pc*/) const {
    return InstructionKind::kOther;
  }
  // The optional part of the instruction set that the instruction at `pc` belongs to, such as
  // "AVX-512". Empty if it belongs to none.
  virtual std::string_view extension_at(Memory& /*memory*/, Address /*pc*/) const { return {}; }
  // The divisor of the integer division at which a thread stands.
  virtual std::optional<uint64_t> divisor(Memory& /*memory*/, const Registers& /*thread*/) const {
    return std::nullopt;
  }

  // The memory that the instruction at which a thread stands reads or writes.
  virtual std::vector<MemoryAccess> accesses(Memory& /*memory*/,
                                             const Registers& /*thread*/) const {
    return {};
  }
  // The registers at a call, as far as the code just before it sets them to constants or to
  // addresses on the stack. `sp` is the caller's.
  virtual Registers registers_at_call(Memory& memory, Address return_address, Address sp) const;

  // The function that the call before `return_address` goes to, past any stub of the linker.
  // Nothing if that depends on a register.
  virtual std::optional<Address> call_target(Memory& /*memory*/, Address /*return_address*/) const {
    return std::nullopt;
  }

  // For the instruction at the pc of `thread`, whose other registers may be unknown.
  virtual Flow flow_at(Memory& /*memory*/, const Registers& /*thread*/) const { return {}; }

  // Null if pyext cannot follow this architecture's code. See code_walker.h.
  virtual std::unique_ptr<CodeWalker> code_walker(Memory& memory) const;
  // Whether `code` starts with an instruction that makes room on the stack.
  virtual bool moves_stack_pointer(Memory& /*memory*/, AddressRange /*code*/) const {
    return false;
  }

  // What a member function would return for `object`, if all that it does is to load one word of
  // the object, or the address of a constant. This needs no layout, and runs nothing.
  virtual std::optional<uint64_t> getter_result(Memory& /*memory*/, Address /*function*/,
                                                Address /*object*/) const {
    return std::nullopt;
  }
  // The size that a deleting destructor passes to operator delete as its last act, which is the
  // size of its class.
  virtual std::optional<uint64_t> deleted_size(Memory& /*memory*/, Address /*destructor*/) const {
    return std::nullopt;
  }
  // Whether a function's code from `entry` up to `pc` only sets up its frame, so that the argument
  // registers are still intact. Debuggers put a function's breakpoint after such code.
  virtual bool is_only_prologue(Memory& /*memory*/, Address entry, Address pc) const {
    return entry == pc;
  }

  // Gets the offset of an instruction in the code, and the address that the instruction loads.
  using VisitAddressLoad = std::function<void(size_t offset, uint64_t loaded)>;
  // Visits what may be an instruction that loads an address relative to the pc. `code` starts at
  // the address `start`, and need not start with a whole instruction.
  virtual void for_each_address_load(Bytes /*code*/, uint64_t /*start*/,
                                     const VisitAddressLoad& /*visit*/) const {}

  // The kernel saves a thread's state on its stack as it calls a signal handler. `context` is the
  // stack pointer of the signal's trampoline frame.
  virtual std::optional<Registers> saved_registers(Memory& memory, Address context) const;
  // The fault that the thread had just taken. A handler gets a siginfo only if it asks for one, but
  // it always gets this state. Nothing if the signal was merely sent, or was not `signal`.
  virtual std::optional<Fault> saved_fault(Memory& /*memory*/, Address /*context*/,
                                           int /*signal*/) const {
    return std::nullopt;
  }

 private:
  std::string_view name_;
  uint16_t elf_machine_;
  RegisterTable registers_;
  Abi abi_;
};

const Architecture& x86_64_architecture();
const Architecture& aarch64_architecture();

std::span<const Architecture* const> all_architectures();
// Null if pyext does not know that ELF e_machine.
const Architecture* find_architecture(uint16_t elf_machine);
// The architecture that pyext itself was built for.
const Architecture& host_architecture();

}  // namespace pyext
