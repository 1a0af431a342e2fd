#include "control/native_entries.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/objects.h"
#include "platform/runtime/names.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::control {
namespace {

using Kind = BindingState::Kind;

// In pybind11's function_record, 2.x and 3.x, and in nanobind's func_data: the function that
// converts the arguments, and what it has captured.
constexpr uint64_t kPybindImpl = 48;
constexpr uint64_t kPybindCapture = 56;
constexpr uint64_t kNanobindImpl = 32;
constexpr uint64_t kLargestVirtualTable = 1 << 16;
constexpr std::string_view kCffi = "_cffi_f_";

// A wheel may have libffi linked in.
constexpr auto kForeignCallers =
    std::to_array<std::string_view>({"libffi", "_cffi_backend", "_ctypes"});

Symbol symbol_at(Library& library, Address pc) {
  Binary* binary = library.binary_with_debug_file();
  if (!binary) return {};
  const uint64_t address = library.link_address(pc);
  return binary->functions_at({&address, 1}).front();
}

// What glue calls on the side, to convert arguments and the like.
bool is_helper(std::string_view name) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"std::", "__gnu_", "__cxa", "_Unwind", "operator ", "_Py",
       "c10::", "at::", "caffe2::", "torch::", "tvm::ffi::", "tsl::"});
  return starts_with_any(name, kPrefixes) ||
         (name.starts_with("Py") && contains(name, "_") && !contains(name, "::"));
}

// These also have functions outside any namespace.
bool is_helpers_source(std::string_view file) {
  constexpr auto kFolders =
      std::to_array<std::string_view>({"/usr/include/", "/include/python", "/include/pybind11/",
                                       "/include/nanobind/", "/nanobind/src/", "/nanobind/ext/"});
  return std::ranges::any_of(kFolders, [&](std::string_view each) { return contains(file, each); });
}

bool is_torch(const Library& library) {
  return library.name().starts_with("libtorch") || library.name().starts_with("libc10");
}

bool is_tvm_glue(const Library& library) {
  return library.name().starts_with("libtvm_ffi.so") || contains(library.path(), "/tvm_ffi/core.");
}

}  // namespace

class NativeEntries::EntryClassifier {
 public:
  EntryClassifier(NativeEntries& entries, Stop& stop, int tid, Address pc, Library& library,
                  BindingState& binding)
      : entries_(entries),
        stop_(stop),
        memory_(stop.process().memory()),
        tid_(tid),
        pc_(pc),
        library_(library),
        binding_(binding) {}

  Verdict run(const Library* caller, bool by_pointer) {
    if (&library_ == stop_.installation().library) return in_interpreter();
    const bool from_ffi = by_pointer && caller && starts_with_any(caller->name(), kForeignCallers);
    if (library_.is_c_runtime()) return from_ffi ? Verdict::kLand : Verdict::kSkip;
    name_site(site_, demangle(symbol_at(library_, pc_).name), library_,
              stop_.installation().library, entries_.conventions_);
    if (site_.glue == kInterpreterGlue) return in_interpreter();
    if (pc_ == binding_.target || is_virtual_target()) return at_target();
    switch (binding_.kind) {
      case Kind::kInterpreter:
        return from_interpreter();
      case Kind::kBinder:
        return in_binder(caller);
      case Kind::kForeign:
        if (from_ffi && &library_ != caller && site_.glue.empty()) return Verdict::kLand;
        return site_.glue.empty() ? Verdict::kSkip : Verdict::kEnter;
      case Kind::kTorch:
        return in_torch();
      case Kind::kTvm:
        return in_tvm(by_pointer);
    }
    return Verdict::kSkip;
  }

 private:
  const cpython::Python& python() { return stop_.values().types().python(); }
  Address word(Address address) { return memory_.try_read<Address>(address).value_or(Address()); }

  Address argument(size_t position) {
    if (!registers_) registers_ = stop_.process().target().registers(tid_);
    return registers_->argument(position);
  }

  Verdict begin(Kind kind, std::string_view glue) {
    binding_.kind = kind;
    entries_.passed_.insert(glue);
    return Verdict::kEnter;
  }

  Verdict in_interpreter() {
    if (binding_.kind != Kind::kInterpreter && !binding_.calls_python) return Verdict::kSkip;
    binding_ = {};
    if (&library_ == stop_.installation().library && entries_.is_dead_end(library_, pc_))
      return Verdict::kSkip;
    return pc_ == library_.find_exported("_PyEval_EvalFrameDefault") && runs_agent()
               ? Verdict::kSkip
               : Verdict::kEnter;
  }

  bool runs_agent() try {
    const cpython::Layout& layout = python().layout;
    const Remote<cpython::FrameData> frame(argument(layout.minor >= 9 ? 1 : 0));
    const cpython::Object code = cpython::untagged(python().read(frame, layout.frame.code));
    return cpython::str_equals(python(), python().read(code, layout.code.file), kAgentFile);
  } catch (const ReadError& error) {
    log::failure("read the code of a new Python frame", error);
    return false;
  }

  // The name of the first argument's type. Nothing if this is a slot that Python calls on its own
  // account.
  std::optional<std::string> type_of_self() try {
    const cpython::Object self(argument(0));
    const auto& slot = python().layout.slot;
    // A subclass in Python has its own slots, which call those of its base.
    cpython::Object type = cpython::type_of(python(), self);
    for (int depth = 0; type && depth < 32;
         ++depth, type = python().read(type, python().layout.type.base)) {
      for (const auto field :
           {slot.deallocate, slot.hash, slot.get_attribute, slot.traverse, slot.clear, slot.bind}) {
        if (python().read(type, field) == pc_) return std::nullopt;
      }
    }
    return cpython::type_name_of(python(), self);
  } catch (const ReadError& error) {
    log::trace("a function's first argument is not a Python object: {}", error.what());
    return "";
  }

  Verdict from_interpreter() {
    constexpr auto kTracers = std::to_array<std::string_view>({"tracer.", "pydevd_", "_pydevd_"});
    const std::optional<std::string> type = type_of_self();
    if (!type || starts_with_any(library_.name(), kTracers)) return Verdict::kSkip;
    if (is_tvm_glue(library_)) return begin(Kind::kTvm, "TVM's FFI");
    if (site_.glue == "ctypes" || site_.glue == "cffi") return begin(Kind::kForeign, site_.glue);

    const cpython::Layout& layout = python().layout;
    if (type->ends_with("cython_function_or_method")) {
      binding_.target = word(word(argument(0) + layout.builtin.definition.offset) +
                             layout.builtin.function_offset);
      return begin(Kind::kBinder, "Cython");
    }
    binding_.calls_python = contains(*type, "pybind11_type") || contains(*type, "nb_type");
    if (contains(*type, "nb_") && (type->starts_with("nanobind.") || binding_.calls_python))
      return begin(Kind::kBinder, "nanobind");
    const Address record = word(argument(0) + layout.object.header_size);
    const bool has_record =
        (*type == "PyCapsule" || contains(*type, "pybind11_detail_function_record")) &&
        stop_.process().libraries().at(word(record + kPybindImpl));
    if (type->ends_with("_ArrayFunctionDispatcher")) {
      binding_.calls_python = true;
      return begin(Kind::kBinder, "NumPy");
    }
    if (has_record || binding_.calls_python) return begin(Kind::kBinder, "pybind11");
    if (is_torch(library_)) return begin(Kind::kTorch, "torch's Python bindings");
    if (*type == "_cffi_backend.Lib" && site_.function.empty())
      site_.function = std::string(kCffi) + name_in_method_table();
    return site_.glue.empty() ? at_target() : Verdict::kSkip;
  }

  // In cffi's table, each wrapper follows its name.
  std::string name_in_method_table() {
    const Elf64_Shdr* data =
        library_.binary() ? library_.binary()->elf().section(".data.rel.ro") : nullptr;
    if (!data) return "";
    const Address start = library_.load_address(data->sh_addr);
    const std::vector<Address> words = memory_.words({start, start + data->sh_size}, 1 << 20);
    const auto found = std::ranges::find(words, pc_);
    return found == words.end() || found == words.begin()
               ? ""
               : memory_.read_string(*std::prev(found), 256);
  }

  // Cython and cffi put a wrapper around each function, unless the compiler has made them one.
  Verdict at_target() {
    constexpr std::string_view kCython = "__pyx_pw_";
    const std::string& name = site_.function;
    std::optional<Address> inner;
    if (name.starts_with(kCffi)) inner = library_.find(name.substr(kCffi.size()));
    if (site_.symbol.starts_with(kCython) && has_cython_body()) {
      binding_ = {.seeks_by_name = true};
      return begin(Kind::kBinder, "Cython");
    }
    if (!inner) return Verdict::kLand;
    binding_ = {.target = *inner, .seeks_by_name = true};
    return begin(Kind::kBinder, "cffi");
  }

  // __pyx_pw_3mod_5work wraps __pyx_pf_3mod_4work, and __pyx_pw_3mod_1work wraps
  // __pyx_pf_3mod_work.
  bool has_cython_body() {
    const auto without_digits = [](std::string name) {
      std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
      return name.substr(std::min(name.size(), std::string_view("__pyx_pw_").size()));
    };
    return std::ranges::any_of(library_.binary()->fullest_table().containing("__pyx_pf_"),
                               [&](const Symbol& each) {
                                 return without_digits(short_name(demangle(each.name))) ==
                                        without_digits(short_name(site_.symbol));
                               });
  }

  bool is_virtual_target() {
    return binding_.virtual_slot != 0 &&
           word(word(argument(0)) + (binding_.virtual_slot - 1)) == pc_;
  }

  // Where the function that converts one overload's arguments has what it captured.
  Address captured() {
    if (const Address record = word(argument(0)); word(record + kPybindImpl) == pc_)
      return record + kPybindCapture;
    return word(argument(0) + kNanobindImpl) == pc_ ? argument(0) : Address();
  }

  Verdict in_binder(const Library* caller) {
    if (const Address capture = captured())
      return at_overload(word(capture), capture == argument(0));
    if (!site_.glue.empty() || (site_.function.empty() && &library_ == caller))
      return Verdict::kEnter;
    return binding_.seeks_by_name && !site_.function.empty() && !is_helper(site_.function)
               ? Verdict::kLand
               : Verdict::kSkip;
  }

  // For a lambda that captures nothing, nanobind leaves whatever was there, so it may be stale.
  Verdict at_overload(Address capture, bool may_be_stale) {
    binding_ = {.kind = Kind::kBinder, .seeks_by_name = may_be_stale};
    if (stop_.process().libraries().at(capture)) {
      binding_.target = capture;
      return may_be_stale ? Verdict::kEnter : Verdict::kSkip;
    }
    if (capture.value() % sizeof(Address) == 1 && capture.value() < kLargestVirtualTable) {
      binding_.virtual_slot = capture.value();
      return Verdict::kEnter;
    }
    if (is_torch(library_)) return begin(Kind::kTorch, "torch's Python bindings");
    return in_lambda();
  }

  // Without debug info, nothing says where in here the inlined lambda begins.
  Verdict in_lambda() {
    DebugInfo* dwarf = library_.binary() ? library_.binary()->debug_info() : nullptr;
    if (!dwarf || dwarf->locate(library_.link_address(pc_)).empty()) return Verdict::kLand;
    binding_ = {.kind = Kind::kBinder, .seeks_by_name = true};
    return Verdict::kEnter;
  }

  Verdict in_torch() {
    constexpr auto kWays = std::to_array<std::string_view>(
        {"aten::", "pybind11::cpp_function", "torch::jit::Operation", "torch::jit::initJITBindings",
         "torch::jit::createOperatorFromC10", "torch::jit::_maybe_handle",
         "torch::autograd::python_",
         "at::autocast::", "at::indexing::", "at::Tensor::", "torch::autograd::applySlicing"});
    const std::string& name = site_.function;
    if (site_.glue == "pybind11" && !starts_with_any(name, kWays)) return Verdict::kSkip;
    if (!site_.glue.empty() || starts_with_any(name, kWays)) return Verdict::kEnter;
    if (name.starts_with("at::native::")) return Verdict::kLand;
    if (is_torch(library_)) return name.empty() ? Verdict::kEnter : Verdict::kSkip;
    return !is_helper(name) && registers_operators() ? Verdict::kLand : Verdict::kSkip;
  }

  // It then imports torch::Library.
  bool registers_operators() {
    const ElfFile* elf = library_.binary() ? &library_.binary()->elf() : nullptr;
    const Elf64_Shdr* names = elf ? elf->section(".dynstr") : nullptr;
    return names && contains(text_of(elf->content(*names)), "torch7Library");
  }

  Verdict in_tvm(bool by_pointer) {
    if (is_tvm_glue(library_)) return Verdict::kEnter;
    // Tensors are converted through pointers too.
    if (!by_pointer || is_torch(library_) || contains(library_.name(), "dlpack") ||
        contains(library_.path(), "/numpy/"))
      return Verdict::kSkip;
    return site_.function.starts_with("tvm::ffi::") ? in_lambda() : Verdict::kLand;
  }

  NativeEntries& entries_;
  Stop& stop_;
  Memory& memory_;
  int tid_;
  Address pc_;
  Library& library_;
  BindingState& binding_;
  Site site_;
  std::optional<Registers> registers_;
};

Verdict NativeEntries::classify(Stop& stop, int tid, Address pc, const Library* caller,
                                bool by_pointer, BindingState& binding) {
  Library* library = stop.process().libraries().at(pc);
  if (library)
    return EntryClassifier(*this, stop, tid, pc, *library, binding).run(caller, by_pointer);
  return Verdict::kLand;  // in code that was made at run time
}

bool NativeEntries::is_dead_end(Library& interpreter, Address pc) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"PyImport_",
                                                              "PyUnicode_",
                                                              "_PyUnicode",
                                                              "PyErr_",
                                                              "_PyErr_",
                                                              "PyFrame_",
                                                              "_PyFrame_FastToLocals",
                                                              "_PyFrame_LocalsToFast",
                                                              "PyDict_",
                                                              "PyType_Ready",
                                                              "_PyType_Lookup",
                                                              "PyArg_",
                                                              "_PyArg_",
                                                              "Py_BuildValue",
                                                              "Py_Compile",
                                                              "PyFile_",
                                                              "PySys_",
                                                              "PyTraceBack_",
                                                              "PyCode_",
                                                              "_PyCode_",
                                                              "_Py_Specialize",
                                                              "_Py_Instrument",
                                                              "_Py_call_instrumentation",
                                                              "_Py_Dealloc",
                                                              "gc_collect",
                                                              "_PyGC_"});
  if (!dead_ends_) {
    dead_ends_.emplace();
    for (const std::string_view part : {"Py", "gc_collect"}) {
      for (const Symbol& symbol : interpreter.binary()->fullest_table().containing(part)) {
        if (starts_with_any(symbol.name, kPrefixes))
          dead_ends_->insert(interpreter.load_address(symbol.value));
      }
    }
  }
  return dead_ends_->contains(pc);
}

bool NativeEntries::is_inlined_target(Stop& stop, Address pc) {
  Library* library = stop.process().libraries().at(pc);
  DebugInfo* dwarf = library && library->binary() ? library->binary()->debug_info() : nullptr;
  if (!dwarf) return false;
  return std::ranges::any_of(
      dwarf->locate(library->link_address(pc)), [&](const SourceLocation& each) {
        Site site;
        name_site(site, each.inlined_function, *library, nullptr, conventions_);
        return !site.function.empty() && site.glue.empty() && !is_helper(site.function) &&
               !is_helpers_source(each.file);
      });
}

bool NativeEntries::may_be_entry(Library& library, Address pc) {
  const Symbol symbol = symbol_at(library, pc);
  return symbol.name.empty() ||
         (symbol.value == library.link_address(pc) && !contains(symbol.name, ".cold"));
}

}  // namespace pyext::control
