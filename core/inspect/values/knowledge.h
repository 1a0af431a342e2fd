#pragma once

// What one pack tells the code that inspects a program. packs/pack.h has the rest of a pack.
//
// Generic code names no framework. Where it needs a fact about one, it asks all packs:
//
//   for (const Knowledge* pack : pack_knowledge()) use(pack->glue);
//
// Every field is optional. A pack fills in those that its library needs.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/stack/conventions.h"
#include "inspect/symbols/process.h"
#include "inspect/values/value_content.h"
#include "inspect/values/value_reader.h"
#include "platform/elf/cursor.h"

namespace pyext {

class Stop;
class Values;
namespace builds {
struct Backend;
struct Language;
}  // namespace builds

// A pretty-printer for a C or C++ type. Both functions get the bytes of a value of that type.
struct Printer {
  // A regular expression for the type's name, without typedefs, qualifiers or references, and with
  // a pointer written as "T *".
  std::string_view pattern;
  // What it holds, for print-tensor too.
  ValueContent (*value)(Values&, Bytes) = nullptr;
  // If null, the text is that of the value. An empty text leaves the printing to the debugger.
  std::string (*text)(Values&, Bytes) = nullptr;
  // If `pattern` matches pointers: a pattern for the objects that they point to. lldb then prints
  // such an object with this printer too, by its address, as gdb does for all.
  std::string_view pointee_pattern;
  // The text is the name of an enumerator, and takes the place of the debugger's own.
  bool replaces_enumerator = false;
};

// One thing that a bare address can point to, as in `print-tensor 0x55d0c0de`.
struct AddressReader {
  std::string_view what;  // "a Python object"
  // Gets the bytes of the address, and throws an Error if something else is there.
  ValueContent (*value)(Values&, Bytes) = nullptr;
};

// How a compiler that translates into C names the variables.
struct GeneratedNames {
  std::string_view users_prefix;  // before the name of one of the user's
  std::string_view own_prefix;    // of all others
};

// What the diagnoses have found so far.
struct Diagnosis {
  std::vector<Finding> findings;
  JobRole role;
  std::vector<std::string> notes;  // for best_effort
};

// A library's code for a GPU, as far as it comes from one source file.
struct DeviceCode {
  bool has_lines = false;
  std::string_view flag;      // of the compiler: the one that gave it lines, or else would
  std::string_view debugger;  // that can stop in it
};

// A function that a language's runtime calls as it throws something other than a C++ exception.
struct ThrowPoint {
  struct Thrown {
    std::string type;
    std::string message;
  };

  std::string_view function;
  bool is_in_c_runtime = false;
  // For a thread at the function's first instruction. Nothing if it was called for another reason.
  std::optional<Thrown> (*read)(Process&, const Registers&) = nullptr;
};

struct Knowledge {
  std::string_view name;  // that of the pack's folder; the registry sets it
  // Whether a program uses the library. If it does not, the pack's reader is not asked to annotate
  // or add stacks, which keeps the pause short. Null stands for always.
  bool (*applies_to)(Process&) = nullptr;

  // Stacks.
  std::vector<GlueRule> glue;
  void (*rename)(Site&, Library&) = nullptr;  // a native site, before the glue rules see it
  // A native site that has got its file and line, and is no glue.
  void (*relocate)(Site&, cpython::Sources&) = nullptr;
  std::vector<WrapperRule> wrappers;
  // Libraries whose threads run the caller's code while the caller takes part, as one
  // team. By the start of their names.
  std::vector<std::string_view> team_runtimes;

  // Values.
  std::unique_ptr<ValueReader> (*make_reader)(Values&) = nullptr;
  std::vector<Printer> printers;
  std::vector<AddressReader> address_readers;
  std::vector<GeneratedNames> generated_names;

  // Runs for every crash, dump and `diagnose`, with the stacks of all threads.
  void (*diagnose)(Stop&, const ProcessStacks&, Diagnosis&) = nullptr;
  // May say more of a thread that waits in the library with no time limit, such as whom for.
  void (*explain_wait)(Stop&, const ProcessStacks&, const ThreadStack&, Wait&) = nullptr;

  // Whether a live process has a GPU open.
  bool (*uses_gpu)(int pid) = nullptr;

  // C++ exceptions that the library throws in its ordinary work, by the start of their names.
  // break-on-throw passes them unless it is asked for them by name.
  std::vector<std::string_view> routine_exceptions;
  // Those whose first member points to their message, whatever their what() adds.
  std::vector<std::string_view> exceptions_with_message_first;
  // Where else break-on-throw stops.
  std::vector<ThrowPoint> throw_points;

  // Libraries whose symbols a debugger needs as soon as they load, by the start of their names.
  std::vector<std::string_view> libraries_read_at_once;

  // For break-why: folders in which the framework builds extensions.
  std::vector<std::string> (*build_folders)() = nullptr;
  // See inspect/builds/backend.h.
  const builds::Backend* build_backend = nullptr;
  const builds::Language* source_language = nullptr;
  // The name of the user's file, if `name` is that of a file that a compiler generated from it.
  std::optional<std::string> (*original_source)(std::string_view name) = nullptr;
  // Nothing unless `source` is one for a device, and the binary has device code.
  std::optional<DeviceCode> (*device_code)(const Binary&, std::string_view source) = nullptr;

  bool applies(Process& process) const { return !applies_to || applies_to(process); }
  // Runs some of the pack's code. If that throws, `notes` gets a note that names the pack.
  void run_step(std::vector<std::string>& notes, const std::function<void()>& step) const;
};

// In the order of the registry. Empty until a front end has called install_packs().
std::span<const Knowledge* const> pack_knowledge();
// `knowledge` must last as long as the program.
void add_pack_knowledge(const Knowledge& knowledge);

// One of the lists, joined over all packs.
template <class Item>
std::vector<Item> from_all_packs(std::vector<Item> Knowledge::* list) {
  std::vector<Item> all;
  for (const Knowledge* pack : pack_knowledge())
    all.insert(all.end(), (pack->*list).begin(), (pack->*list).end());
  return all;
}

// The fold rules and names that apply without a live process.
Conventions known_conventions();

}  // namespace pyext
