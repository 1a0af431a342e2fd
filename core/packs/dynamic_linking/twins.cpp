#include "packs/dynamic_linking/twins.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "inspect/symbols/dependencies.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::dynamic_linking {
namespace {

// Each costs a run of the demangler.
constexpr size_t kMostCandidates = 5000;

void replace_each(std::string& text, std::string_view old, std::string_view replacement) {
  for (size_t at = text.find(old); at != std::string::npos;
       at = text.find(old, at + replacement.size()))
    text.replace(at, old.size(), replacement);
}

// The same for all ABIs.
std::string neutral_name(std::string_view symbol) {
  std::string name = readable_name(symbol);
  for (const std::string_view mark : {"__cxx11::", "__1::", "[abi:cxx11]"})
    replace_each(name, mark, "");
  // The demangler abbreviates these only for libstdc++.
  for (const std::string_view stream : {"ostream", "istream", "iostream"}) {
    replace_each(name, fmt::format("basic_{}<char, std::char_traits<char> >", stream), stream);
  }
  replace_each(name, " >", ">");
  return name;
}

// The last plain identifier of a short name: "Error" for "ns::Error::~Error", "ns" for
// "ns::operator<<".
std::string_view last_identifier(std::string_view name) {
  const auto is_part = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_';
  };
  name = name.substr(0, std::min(name.find("::operator"), name.rfind('<')));
  const auto end = std::ranges::find_if(name | std::views::reverse, is_part);
  return {std::find_if_not(end, name.rend(), is_part).base(), end.base()};
}

class TwinSearch {
 public:
  explicit TwinSearch(const std::string& symbol)
      : symbol_(symbol), neutral_(neutral_name(symbol)), short_(short_name(neutral_)) {}

  void look_in(const ElfFile& elf, std::string_view path) {
    const SymbolTable exported(elf, SHT_DYNSYM);
    if (exported.find(symbol_)) consider({Twin::Kind::kSame, symbol_, std::string(path)});
    if (is_cxx() && exported.find(short_))
      consider({Twin::Kind::kOtherLanguage, short_, std::string(path)});
    const std::string_view identifier = last_identifier(short_);
    if (identifier.empty()) return;
    for (const Symbol& each :
         exported.containing(fmt::format("{}{}", identifier.size(), identifier))) {
      if (++candidates_ > kMostCandidates) return;
      if (const auto kind = compare(each.name))
        consider({*kind, std::string(each.name), std::string(path)});
    }
  }

  const std::optional<Twin>& best() const { return best_; }

 private:
  bool is_cxx() const { return symbol_.starts_with("_Z"); }

  std::optional<Twin::Kind> compare(std::string_view other) const {
    const std::string neutral = neutral_name(other);
    if (neutral == neutral_) {
      const bool same_abi = abi_of(demangle(other)) == abi_of(demangle(symbol_));
      return same_abi ? std::nullopt : std::optional(Twin::Kind::kOtherAbi);
    }
    // short_name() would make the same of a class's vtable and its typeinfo.
    if (!contains(neutral, "(") || short_name(neutral) != short_) return std::nullopt;
    if (!is_cxx()) return Twin::Kind::kOtherLanguage;
    return contains(neutral_, "(") ? std::optional(Twin::Kind::kOtherParameters) : std::nullopt;
  }

  // Among overloads, the one that agrees with the missing symbol for longest.
  void consider(Twin twin) {
    const auto distance = [&](const Twin& each) {
      const std::string neutral = neutral_name(each.symbol);
      return std::pair(each.kind, neutral_.end() - std::ranges::mismatch(neutral_, neutral).in1);
    };
    if (!best_ || distance(twin) < distance(*best_)) best_ = std::move(twin);
  }

  std::string symbol_;
  std::string neutral_;
  std::string short_;
  size_t candidates_ = 0;
  std::optional<Twin> best_;
};

}  // namespace

Abi abi_of(std::string_view demangled) {
  if (contains(demangled, "std::__1::")) return Abi::kLibcxx;
  const bool is_new = contains(demangled, "__cxx11::") || contains(demangled, "[abi:cxx11]");
  return is_new ? Abi::kNewLibstdcxx : Abi::kOldLibstdcxx;
}

std::string readable_name(std::string_view symbol) {
  std::string name = demangle(symbol);
  replace_each(name, "basic_string<char, std::char_traits<char>, std::allocator<char> >", "string");
  replace_each(name, "basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >",
               "string");
  replace_each(name, "string >", "string>");
  return name;
}

std::optional<Twin> find_twin(Process& process, const std::string& symbol,
                              const std::string& needed_by) {
  TwinSearch search(symbol);
  for (const NeededFile& file : unloaded_dependencies(process, needed_by))
    search.look_in(file.elf, file.path);
  for (Library& library : process.libraries().all()) {
    if (library.is_loaded() && library.binary())
      search.look_in(library.binary()->elf(), library.path());
  }
  return search.best();
}

}  // namespace pyext::dynamic_linking
