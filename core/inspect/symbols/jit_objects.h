#pragma once

// The code that a JIT compiler has announced by gdb's JIT interface: a list of ELF objects in the
// target's memory, which starts at a variable named __jit_debug_descriptor. Each copy of LLVM in a
// process has a list of its own.

#include <memory>
#include <vector>

#include "inspect/symbols/process.h"

namespace pyext {

// Valid for one stop, since a JIT may free its code. Nothing is read before the first question,
// which searches the symbols of every library.
class JitObjects {
 public:
  struct Object {
    AddressRange image;              // where the ELF object lies in the target
    std::shared_ptr<Binary> binary;  // whose link-time addresses are the target's own
    bool was_read = false;
  };

  explicit JitObjects(Process& process) : process_(process) {}

  // The object that describes the code at `pc`; null if none does.
  const Object* at(Address pc);

 private:
  struct Code {
    AddressRange range;
    size_t object = 0;
  };

  void read_lists();
  void read_list(Address descriptor);
  void add_object(AddressRange image);

  Process& process_;
  bool listed_ = false;
  size_t sections_left_ = 1'000'000;
  uint64_t bytes_left_ = uint64_t{256} << 20;
  std::vector<Object> objects_;
  std::vector<Code> code_;  // in address order
};

}  // namespace pyext
