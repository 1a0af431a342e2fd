#include "inspect/values/dict_keys.h"

#include <algorithm>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/key_hashes.h"
#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext {
namespace {

using cpython::Object;

constexpr size_t kLongestRepr = 1024;
constexpr size_t kMostReprsCompared = 10'000;
constexpr size_t kMostAddressesCompared = 100'000;

// So that ("a",1) equals ('a', 1).
std::string normalised(std::string repr) {
  std::erase(repr, ' ');
  std::ranges::replace(repr, '"', '\'');
  return repr;
}

[[noreturn]] void refuse_missing_key() {
  throw Error("it has no such key");
}

Object compare_keys(const cpython::Dict& dict, size_t limit,
                    const std::function<bool(Object)>& matches) {
  const cpython::Items items = dict.read(limit);
  for (const auto& [key, value] : items.found) {
    if (matches(key)) return value;
  }
  if (items.is_complete()) refuse_missing_key();
  throw Error(
      "pyext cannot compute the hash of that key, so it compared only {} of the {} keys, and it is "
      "none of those",
      with_commas(items.found.size()), with_commas(items.total));
}

Object by_address(Values& values, const cpython::Dict& dict, Object wanted) {
  const auto is_wanted = [&](Object key) { return key == wanted; };
  const auto as_address = [&](const cpython::Type& type) { return values.hashes_as_address(type); };
  for (const cpython::Hash hash : cpython::likely_hashes(values.types(), wanted, as_address)) {
    if (const Object value = dict.find(hash, is_wanted)) return value;
  }
  return compare_keys(dict, kMostAddressesCompared, is_wanted);
}

}  // namespace

std::string as_subscript(const std::string& repr) {
  const size_t colon = repr.find(": ");
  if (!repr.starts_with('<') || colon == std::string::npos) return repr;
  const std::string name = repr.substr(1, colon - 1);
  return contains(name, ".") && !contains(name, " ") ? name : repr;
}

Object value_for_key(Values& values, Object object, const std::string& subscript) {
  const cpython::Python& python = values.types().python();
  const auto dict = cpython::Dict::of(python, object);
  if (const auto address =
          subscript.starts_with("0x") ? parse_unsigned(subscript, 16) : std::nullopt) {
    return by_address(values, dict, Object(Address(*address)));
  }
  const auto text = unquoted(subscript);
  if (const Object value = text ? dict.get(*text) : Object()) return value;

  const bool is_str = text && bracketed_length(subscript) == subscript.size();
  const bool bare_tuple =
      !is_str && contains(subscript, ",") && bracketed_length(subscript) != subscript.size();
  const std::string wanted = normalised(bare_tuple ? "(" + subscript + ")" : subscript);
  const auto has_repr = [&](Object key) {
    const std::string repr = values.repr(key, kLongestRepr);
    return normalised(repr) == wanted || normalised(repr) == normalised(subscript) ||
           as_subscript(repr) == subscript;
  };
  const auto hash = cpython::hash_of_literal(python, subscript);
  if (const Object value = hash ? dict.find(*hash, has_repr) : Object()) return value;
  // In a small dict, a subclass of int or tuple is found even if it has a hash of its own.
  if (is_str || (hash && dict.read(0).total > kMostReprsCompared)) refuse_missing_key();
  return compare_keys(dict, kMostReprsCompared, has_repr);
}

}  // namespace pyext
