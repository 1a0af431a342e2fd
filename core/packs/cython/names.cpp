#include "packs/cython/names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "support/text.h"

// A symbol is "__pyx_", its role, its scopes and its own name, as in __pyx_f_3pkg_3mod_5Store_get.
// Each scope has its length before it. The name of a `def` has a counter before it instead, which
// looks the same.
namespace pyext::cython {
namespace {

constexpr std::string_view kStart = "__pyx_";
constexpr std::string_view kDigits = "0123456789";

size_t digits_at_start(std::string_view text) {
  return std::min(text.find_first_not_of(kDigits), text.size());
}

// Removes "__pyx_fuse_0_1", which marks one variant of a function of fused types.
std::string_view without_variant(std::string_view name) {
  constexpr std::string_view kFused = "__pyx_fuse_";
  if (!name.starts_with(kFused)) return name;
  name.remove_prefix(kFused.size());
  name.remove_prefix(digits_at_start(name));
  while (name.size() > 1 && name[0] == '_' && digits_at_start(name.substr(1)) > 0)
    name.remove_prefix(1 + digits_at_start(name.substr(1)));
  return name;
}

class SymbolParser {
 public:
  SymbolParser(std::string_view role, std::string_view rest, Library& library)
      : role_(role), whole_(rest), rest_(rest), library_(library) {}

  std::string name() {
    std::vector<std::string> parts;
    while (const auto scope = take_scope()) parts.emplace_back(*scope);
    // The frame shows its library, so the package and the module would say nothing new.
    const std::string_view module = library_.name().substr(0, library_.name().find('.'));
    parts.erase(parts.begin(), std::ranges::find(parts | std::views::reverse, module).base());
    std::string_view own = without_variant(rest_.substr(digits_at_start(rest_)));
    if (!parts.empty() && own.starts_with("_" + parts.back() + "__"))
      own.remove_prefix(1 + parts.back().size());
    if (role_ == "gb") own = kUnnamedGenerator;
    if (own.starts_with("__pyx_lambda") ||
        (own.starts_with("lambda") && digits_at_start(own.substr(6)) == own.size() - 6))
      own = "<lambda>";
    parts.emplace_back(own);
    if (role_ == "getprop" || role_ == "setprop") {
      parts.emplace_back(role_ == "getprop" ? "__get__" : "__set__");
    } else if (contains(role_, "_")) {
      parts.push_back(fmt::format("<{}>", role_));  // a slot of a type, such as tp_dealloc
    }
    return fmt::to_string(fmt::join(parts, "."));
  }

 private:
  std::optional<std::string_view> take_scope() {
    const size_t digits = digits_at_start(rest_);
    const uint64_t length = parse_unsigned(rest_.substr(0, digits)).value_or(0);
    if (length == 0 || length >= rest_.size() || digits + length + 1 >= rest_.size() ||
        rest_[digits + length] != '_')
      return std::nullopt;
    const std::string_view after = rest_.substr(digits + length + 1);
    if (is_counter(length, after)) return std::nullopt;
    const std::string_view scope = rest_.substr(digits, length);
    rest_ = after;
    return scope;
  }

  // "4load_data" is the function `data` of the class `load`, or the function `load_data`.
  bool is_counter(uint64_t number, std::string_view after) const {
    if (digits_at_start(after) > 0 || after.starts_with("__pyx_lambda")) return false;
    if (role_ == "pw") return true;
    if (role_ != "pf" || number % 2 != 0 || !library_.binary()) return false;
    // The body of a scope's first function has no counter. That of its wrapper is one higher.
    const std::string wrapper =
        fmt::format("{}pw_{}{}{}", kStart, whole_.substr(0, whole_.size() - rest_.size()),
                    number + 1, rest_.substr(digits_at_start(rest_)));
    const Binary& binary = *library_.binary_with_debug_file();
    return binary.answers().ask("part of a symbol", wrapper, [&] {
      return !binary.fullest_table().containing(wrapper).empty();
    });
  }

  std::string_view role_;
  std::string_view whole_;
  std::string_view rest_;
  Library& library_;
};

}  // namespace

void rename_function(Site& site, Library& library) {
  if (!site.function.starts_with(kStart)) return;
  if (site.function.starts_with("__pyx_pymod_exec_")) {
    site.function = "<module>";
    return;
  }
  if (site.function.starts_with("__pyx_lambda_funcdef_")) {
    site.function = "<lambda>";
    return;
  }
  std::string_view symbol = without_variant(site.function);
  if (!symbol.starts_with(kStart)) return;
  symbol.remove_prefix(kStart.size());
  const size_t scopes = symbol.find_first_of(kDigits);
  // The others are Cython's own, such as the methods of its closures and memory views.
  if (scopes == std::string_view::npos || scopes < 2 || symbol[scopes - 1] != '_' ||
      contains(symbol.substr(0, scopes), "__") || contains(symbol, "__pyx_scope_struct") ||
      contains(symbol, "View_dot_MemoryView"))
    return;
  const std::string_view role = symbol.substr(0, scopes - 1);
  site.wraps_namesake = role != "pf" && role != "f" && role != "gb";
  site.function = SymbolParser(role, symbol.substr(scopes), library).name();
}

}  // namespace pyext::cython
