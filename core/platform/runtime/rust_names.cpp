#include "platform/runtime/rust_names.h"

#include <utility>

#include "support/text.h"

namespace pyext {
namespace {

// From the "<" that starts `text` to its ">". The arrow of a function's type closes nothing.
size_t angle_group_length(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '<') ++depth;
    if (text[i] == '>' && text[i - 1] != '-' && --depth == 0) return i + 1;
  }
  return text.size();
}

// Removes the path of the trait that ends `name`, which starts at `start`.
void shorten_trait(std::string& name, size_t start) {
  const size_t last = name.rfind("::");
  if (last != std::string::npos && last >= start) name.erase(start, last + 2 - start);
}

}  // namespace

// The older mangling is that of C++, with a hash as the last part.
std::string_view mangled_rust_name(std::string_view symbol) {
  constexpr std::string_view kHash = "17h";
  constexpr size_t kDigits = 16;
  if (symbol.starts_with("_R"))
    return symbol.size() > 2 && contains("CMXYNI", symbol.substr(2, 1)) &&
                   symbol.find('C') != std::string_view::npos &&
                   symbol.find_first_of("0123456789") != std::string_view::npos
               ? symbol.substr(0, symbol.find('.'))
               : "";
  const size_t at = symbol.starts_with("_ZN") ? symbol.rfind(kHash) : std::string_view::npos;
  if (at == std::string_view::npos) return "";
  const size_t end = at + kHash.size() + kDigits;
  const bool has_hash = end < symbol.size() && symbol[end] == 'E' &&
                        parse_unsigned(symbol.substr(end - kDigits, kDigits), 16);
  return has_hash ? symbol.substr(0, end + 1) : "";
}

bool has_rust_syntax(std::string_view demangled) {
  // GCC's debug info calls a closure's type "<lambda()>".
  if (contains(demangled, "<lambda") || contains(demangled, "<unnamed")) return false;
  return demangled.starts_with('<') || contains(demangled, "::<") ||
         contains(demangled, "::{closure") || contains(demangled, "::{{") ||
         contains(demangled, "::{impl");
}

std::string short_rust_name(std::string_view demangled) {
  constexpr std::string_view kAs = " as ";
  std::string name;
  size_t trait = std::string::npos;
  for (std::string_view rest = demangled; !rest.empty();) {
    size_t length = 1;
    const bool opens_type =
        name.empty() || name.back() == '<' || name.back() == ' ' || rest.starts_with("<impl ");
    if (rest[0] == '<' && !opens_type) {
      length = angle_group_length(rest);
      if (name.ends_with("::")) name.resize(name.size() - 2);
      name += "<…>";
    } else if (rest.starts_with(kAs)) {
      length = kAs.size();
      name += kAs;
      trait = name.size();
    } else {
      if (rest[0] == '>') shorten_trait(name, std::exchange(trait, std::string::npos));
      name += rest[0];
    }
    rest.remove_prefix(length);
  }
  return name;
}

}  // namespace pyext
