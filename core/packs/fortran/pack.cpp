// Fortran, and f2py, through which Python calls it.

#include "packs/pack.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace pyext::fortran {
namespace {

// Compilers write Fortran's own names in lower case.
bool is_fortran_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return std::islower(static_cast<unsigned char>(c)) != 0 ||
           std::isdigit(static_cast<unsigned char>(c)) != 0 || c == '_';
  });
}

// A procedure of a module becomes "module::procedure", as debuggers spell it.
void rename_procedure(Site& site, Library& /*library*/) {
  struct Mangling {
    std::string_view start, between, end;
  };
  // Those of gfortran, flang and Intel's compilers.
  constexpr auto kManglings =
      std::to_array<Mangling>({{"__", "_MOD_", ""}, {"_QM", "P", ""}, {"", "_mp_", "_"}});
  for (const auto& [start, between, end] : kManglings) {
    std::string_view name = site.function;
    if (!name.starts_with(start) || !name.ends_with(end)) continue;
    name = name.substr(start.size(), name.size() - start.size() - end.size());
    const size_t at = name.find(between);
    if (at == std::string_view::npos) continue;
    const std::string_view module = name.substr(0, at);
    const std::string_view procedure = name.substr(at + between.size());
    if (!is_fortran_name(module) || !is_fortran_name(procedure)) continue;
    site.function = fmt::format("{}::{}", module, procedure);
    return;
  }
}

// Any other procedure gets an underscore at its end. Only its file tells that from a name in C.
void rename_external(Site& site, cpython::Sources& /*sources*/) {
  constexpr auto kExtensions =
      std::to_array<std::string_view>({"f", "for", "f77", "f90", "f95", "f03", "f08"});
  std::string extension = site.file.substr(site.file.rfind('.') + 1);
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (!site.inlined && site.function.ends_with('_') && is_fortran_name(site.function) &&
      std::ranges::count(kExtensions, extension) > 0)
    site.function.pop_back();
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.glue = {{"f2py", {"f2py_rout_", "f2pywrap", "fortran_call"}, {}, true}};
  pack.rename = rename_procedure;
  pack.relocate = rename_external;
  return pack;
}

}  // namespace pyext::fortran
