#include "platform/runtime/names.h"

#include <algorithm>
#include <array>
#include <optional>

#include "platform/runtime/rust_names.h"
#include "support/error.h"
#include "support/log.h"
#include "support/text.h"

// From libiberty. conda-forge's compiler has that library, but not its header.
extern "C" int cplus_demangle_v3_callback(const char* mangled, int options,
                                          void (*callback)(const char*, size_t, void*),
                                          void* opaque);
extern "C" int rust_demangle_callback(const char* mangled, int options,
                                      void (*callback)(const char*, size_t, void*), void* opaque);

namespace pyext {
namespace {

constexpr size_t kLongestKeptArguments = 16;
constexpr size_t kLongestShownMangledName = 200;

// The demangler keeps about 100 bytes on the stack for each byte of a name.
constexpr size_t kLongestMangledName = 8192;
// A name can refer to its own parts, so a short one from a hostile file can stand for gigabytes.
constexpr size_t kLongestDemangledName = size_t{1} << 20;

// The options DMGL_PARAMS and DMGL_NO_RECURSE_LIMIT. Without the second, the demangler refuses
// names of over 1,024 bytes, which templates often exceed.
constexpr int kDemanglerOptions = (1 << 0) | (1 << 18);

// The demangler allocates nothing, so an exception may pass through it.
void append_part(const char* part, size_t size, void* output) {
  std::string& text = *static_cast<std::string*>(output);
  if (text.size() + size > kLongestDemangledName) throw Error("its full name is too long");
  text.append(part, size);
}

std::optional<std::string> run_demangler(const std::string& mangled, bool is_rust) try {
  if (mangled.size() > kLongestMangledName) throw Error("it has {} bytes", mangled.size());
  std::string text;
  // Rust's demangler keeps its limit on recursion, as a name can refer to itself.
  const int found =
      is_rust ? rust_demangle_callback(mangled.c_str(), 0, append_part, &text)
              : cplus_demangle_v3_callback(mangled.c_str(), kDemanglerOptions, append_part, &text);
  if (found == 0) return std::nullopt;
  return text;
} catch (const Error& error) {
  log::failure("demangle a symbol", error);
  return std::nullopt;
}

// Go joins the parts of a name with dots, so only these end a name that is not mangled.
std::string_view without_optimiser_suffix(std::string_view symbol) {
  constexpr auto kSuffixes = std::to_array<std::string_view>(
      {"cold", "warm", "hot", "org", "isra", "part", "constprop", "lto_priv", "llvm", "localalias",
       "_omp_fn", "omp_outlined", "__uniq", "__part", "specialized", "clone", "resolver", "abi0"});
  for (size_t dot = symbol.find('.', 1); dot != std::string_view::npos;
       dot = symbol.find('.', dot + 1)) {
    const std::string_view part = symbol.substr(dot + 1, symbol.find('.', dot + 1) - dot - 1);
    if (parse_unsigned(part) || std::ranges::count(kSuffixes, part) > 0)
      return symbol.substr(0, dot);
  }
  return symbol;
}

// "main.(*Store).Get". In C++ a dot comes only among the parameters or the template arguments.
bool is_go_name(std::string_view name) {
  const size_t mark = name.find_first_of(".(<: ");
  return mark != std::string_view::npos && name[mark] == '.';
}

// The length of the bracketed group that starts `text`. Within parentheses, < and > are operators.
size_t group_length(std::string_view text) {
  int round = 0;
  int angle = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '(' || c == '{' || c == '[') ++round;
    if (c == ')' || c == '}' || c == ']') --round;
    if (round == 0 && c == '<') ++angle;
    if (round == 0 && c == '>') --angle;
    if (round <= 0 && angle <= 0) return i + 1;
  }
  return text.size();
}

// The length of "operator<<", "operator()" or "operator bool" at the start of `text`, or 0.
size_t operator_length(std::string_view text) {
  constexpr std::string_view kKeyword = "operator";
  if (!text.starts_with(kKeyword) || text.size() == kKeyword.size()) return 0;
  const std::string_view rest = text.substr(kKeyword.size());
  if (rest.starts_with("()") || rest.starts_with("[]")) return kKeyword.size() + 2;
  if (rest.starts_with(' ')) return std::min(text.find_first_of("(<"), text.size());
  const size_t signs = std::min(rest.find_first_not_of("+-*/%^&|~!=<>,"), rest.size());
  if (signs == 0) return 0;
  // In "operator+<int>" the last sign opens the template arguments.
  const bool opens = signs > 1 && rest[signs - 1] == '<' && signs < rest.size() &&
                     rest[signs] != '(' && rest[signs] != ' ';
  return kKeyword.size() + signs - (opens ? 1 : 0);
}

size_t qualifiers_length(std::string_view text) {
  constexpr std::array<std::string_view, 4> kQualifiers{" const", " volatile", " &&", " &"};
  size_t length = 0;
  for (const std::string_view qualifier : kQualifiers) {
    if (text.substr(length).starts_with(qualifier)) length += qualifier.size();
  }
  return length;
}

// Takes the next part of a demangled name from `rest`, and adds what is kept of it to `out`.
void shorten_next(std::string_view& rest, std::string& out) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  const bool at_word = out.empty() || out.back() == ':';
  size_t length = 1;
  if (rest.starts_with(kAnonymous)) {
    length = kAnonymous.size();
  } else if (at_word && operator_length(rest) > 0) {
    length = operator_length(rest);
    out += rest.substr(0, length);
    if (rest.substr(length).starts_with(" <")) ++length;
  } else if (rest[0] == '<') {
    length = group_length(rest);
    const std::string_view arguments = rest.substr(0, length);
    const bool plain = arguments.find_first_of("<({", 1) == std::string_view::npos;
    out += plain && length <= kLongestKeptArguments ? arguments : "<…>";
  } else if (rest[0] == '(') {
    length = group_length(rest);
    length += qualifiers_length(rest.substr(length));
  } else if (rest[0] == '[') {
    length = group_length(rest);
  } else if (rest[0] == '{') {
    length = group_length(rest);
    out += rest.starts_with("{lambda") ? "{lambda}" : rest.substr(0, length);
  } else if (rest[0] == ' ') {
    out.clear();  // What came before was the return type.
  } else {
    out += rest[0];
  }
  rest.remove_prefix(length);
}

}  // namespace

std::string demangle(std::string_view symbol) {
  if (const std::string rust(mangled_rust_name(symbol)); !rust.empty()) {
    if (auto name = run_demangler(rust, true)) return *name;
  }
  // A JIT may put a prefix of its own before a mangled name.
  if (const size_t at = symbol.find("._ZN");
      at != std::string_view::npos && !symbol.starts_with("_Z"))
    symbol.remove_prefix(at + 1);
  if (!symbol.starts_with("_Z")) return std::string(without_optimiser_suffix(symbol));
  const std::string mangled(symbol.substr(0, symbol.find('.')));
  return run_demangler(mangled, false).value_or(mangled);
}

std::vector<std::string_view> parameter_types(std::string_view demangled) {
  std::string_view list;
  while (!demangled.empty()) {
    const size_t length = contains("(<{[", demangled.substr(0, 1)) ? group_length(demangled) : 1;
    if (demangled[0] == '(' && length >= 2) list = demangled.substr(1, length - 2);
    demangled.remove_prefix(length);
  }
  std::vector<std::string_view> types;
  for (size_t at = 0; !list.empty();) {
    if (at >= list.size() || list[at] == ',') {
      types.push_back(trim(list.substr(0, at)));
      list.remove_prefix(std::min(at + 1, list.size()));
      at = 0;
    } else {
      at += contains("(<{[", list.substr(at, 1)) ? group_length(list.substr(at)) : 1;
    }
  }
  return types;
}

std::string short_name(std::string_view demangled) {
  if (demangled.starts_with("_Z") || !mangled_rust_name(demangled).empty())
    return shortened(demangled, kLongestShownMangledName);
  if (is_go_name(demangled)) return std::string(demangled);
  if (has_rust_syntax(demangled)) return short_rust_name(demangled);
  std::string out;
  for (std::string_view rest = demangled; !rest.empty();) shorten_next(rest, out);

  constexpr std::string_view kLambdaBody = "{lambda}::operator()";
  for (size_t at = out.find(kLambdaBody); at != std::string::npos; at = out.find(kLambdaBody)) {
    out.replace(at, kLambdaBody.size(), "{lambda}");
  }
  return out.empty() ? std::string(demangled) : out;
}

}  // namespace pyext
