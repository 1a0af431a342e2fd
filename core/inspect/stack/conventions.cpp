#include "inspect/stack/conventions.h"

#include <array>
#include <cctype>

#include "inspect/cpython/python.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext {
namespace {

// In a program with a static libpython, only names tell the interpreter from the user's code.
bool is_interpreter_function(std::string_view name) {
  static constexpr auto kPrefixes =
      std::to_array<std::string_view>({"Py",           "_Py",
                                       "_TAIL_CALL_",  "pymain_",
                                       "pyrun_",       "pythread_",
                                       "builtin_",     "cfunction_",
                                       "slot_",        "method_vectorcall",
                                       "type_call",    "call_function",
                                       "do_call_core", "function_code_fastcall",
                                       "gen_send_ex",  "gen_iternext",
                                       "run_mod",      "run_eval_code_obj",
                                       "t_bootstrap",  "take_gil",
                                       "vectorcall_",  "object_vacall"});
  const bool word = name.starts_with("Py") && name.size() > 2 &&
                    std::islower(static_cast<unsigned char>(name[2]));
  if (name == "thread_run") return true;
  return starts_with_any(name, kPrefixes) && !contains(name, "::") && !word;
}

std::string_view classify(Site& site, const Library& library, const Library* interpreter,
                          const Conventions& conventions) {
  if (library.is_c_runtime() || site.function == "_start") return kRuntimeGlue;
  // With a shared libpython, the program holds little more than main().
  if (cpython::is_named_python(library)) return kInterpreterGlue;
  if (&library == interpreter && is_interpreter_function(site.function)) return kInterpreterGlue;
  // A method's name may start with its type in angle brackets.
  std::string_view name = site.function;
  name.remove_prefix(std::min(name.find_first_not_of("<&"), name.size()));
  for (const GlueRule& rule : conventions.glue) {
    if (starts_with_any(name, rule.functions) || starts_with_any(library.name(), rule.libraries)) {
      site.keeps_number = rule.keeps_numbers;
      return rule.glue;
    }
  }
  // The extension modules of the standard library.
  return contains(library.path(), "/lib-dynload/") ? kInterpreterGlue : std::string_view();
}

}  // namespace

GlueRule cxx_library_glue() {
  return {"the C++ library",
          {"std::_Function_handler", "std::function<", "std::__invoke", "std::invoke", "std::_Bind",
           "std::thread::_", "execute_native_thread_routine"},
          {}};
}

void name_site(Site& site, std::string demangled, Library& library, const Library* interpreter,
               const Conventions& conventions) {
  site.wraps_namesake = site.keeps_number = false;
  site.function = short_name(demangled);
  site.symbol = std::move(demangled);
  for (const auto& rename : conventions.renamers) rename(site, library);
  site.glue = classify(site, library, interpreter, conventions);
}

}  // namespace pyext
