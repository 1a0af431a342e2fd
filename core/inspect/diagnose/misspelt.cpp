#include "inspect/diagnose/misspelt.h"

#include <cctype>

#include "inspect/symbols/location.h"
#include "platform/runtime/names.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

// Of the names that start a mangled one. Demangling all of a library would take seconds.
bool has_near_part(std::string_view symbol, const Suggestions& near) {
  if (!symbol.starts_with("_Z")) return near.is_near(symbol);
  for (symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZNKL"), symbol.size()));;) {
    if (symbol.starts_with('L')) symbol.remove_prefix(1);
    const size_t digits = std::min(symbol.find_first_not_of("0123456789"), symbol.size());
    const auto length = parse_unsigned(symbol.substr(0, digits));
    if (!length || *length > symbol.size() - digits) return false;
    if (near.is_near(symbol.substr(digits, *length))) return true;
    symbol.remove_prefix(digits + *length);
  }
}

}  // namespace

void suggest_functions(const Binary& binary, Suggestions& near) {
  for (const Symbol& symbol : binary.fullest_table().containing("")) {
    check_interrupt();
    if (!has_near_part(symbol.name, near)) continue;
    const std::string name = plain_name(demangle(symbol.name));
    near.consider(std::string_view(name).substr(name.rfind(':') + 1), name);
  }
}

bool defines_function(std::string_view source, std::string_view name) {
  for (size_t at = source.find(name); at != std::string_view::npos;
       at = source.find(name, at + 1)) {
    if (at > 0 &&
        (std::isalnum(static_cast<unsigned char>(source[at - 1])) || source[at - 1] == '_'))
      continue;
    std::string_view rest = trim(source.substr(at + name.size(), 2000));
    if (!rest.starts_with('(')) continue;
    rest = trim(rest.substr(bracketed_length(rest)));
    if (rest.starts_with('{') || rest.starts_with("const") || rest.starts_with("noexcept") ||
        rest.starts_with("override") || rest.starts_with("->"))
      return true;
  }
  return false;
}

}  // namespace pyext::diagnose
