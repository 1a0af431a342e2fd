#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "control/host.h"
#include "inspect/cpython/source.h"

namespace pyext::control {

// One of the user's own source lines.
struct UserLine {
  std::string function;
  std::string file;
  int line = 0;

  bool operator==(const UserLine&) const = default;
};
// The user's lines that an instruction is part of: more than one if calls were inlined, outermost
// first. It is empty in glue.
using Position = std::vector<UserLine>;

// What a step needs to know of the target's machine code: its functions, their lines, and which of
// them are the user's. Make one for each stop. What it learns is kept with the process.
class CodeMap {
 public:
  struct Function {
    AddressRange range;
    Library* library = nullptr;
    Site site;                 // from the symbol table alone
    bool is_fragment = false;  // a part that the compiler has moved out of another function
  };

  explicit CodeMap(Host& host);

  Process& process() { return stop_.process(); }
  const Library* interpreter() { return stop_.installation().library; }

  // Null if no library has a symbol or unwind information for the address.
  const Function* function_at(Address pc);
  // The same, but null unless the function starts there. Only then is a breakpoint safe.
  const Function* function_starting_at(Address pc);
  // Looks many up in one pass over each symbol table.
  void name_together(std::span<const Address> addresses);

  // The instruction at `pc`, as the library's file has it: without any breakpoint.
  Flow flow_at(Address pc, std::optional<Registers> thread = {});

  // Empty for the interpreter and the C library, whose DWARF is not worth reading.
  std::span<const LineRow> rows(const Function& function);
  bool has_lines(const Function& function) { return !rows(function).empty(); }
  const Position& position(Address pc);
  // Whether it runs none of the user's lines, by the line table alone. That is quick.
  bool is_all_library_source(const Function& function);
  // Where the function's first statement begins, as far as the compiler says.
  Address after_prologue(const Function& function);

  // For a site with or without a line.
  bool is_users(const Site& site) const;
  bool is_glue_library(std::string_view path) const;
  bool is_translated(const Site& site) const;
  // The text of a native line; empty if its file cannot be read.
  std::string source_of(const Site& site);

 private:
  struct Known {
    std::map<Address, std::optional<Function>> functions;  // by the address that was asked for
    std::map<Address, std::vector<LineRow>> rows;
    std::unordered_map<Address, Position> positions;
  };

  class DebuggersView final : public MemorySource {
   public:
    explicit DebuggersView(Debugger& debugger) : debugger_(debugger) {}
    size_t read(Address address, std::span<std::byte> out) override;

   private:
    Debugger& debugger_;
  };

  bool is_library_source(std::string_view file) const;
  int opening_line(const Function& function);

  Stop& stop_;
  Known& known_;
  DebuggersView view_;
  Memory code_{view_};
  Conventions conventions_ = known_conventions();
  cpython::Sources sources_;
  std::vector<std::string_view> glue_libraries_;
  std::vector<std::string_view> source_folders_;
  std::vector<std::string_view> generated_wrappers_;
  std::vector<std::string_view> helpers_;
  std::vector<std::string_view> translated_;
};

}  // namespace pyext::control
