#include "packs/bound_functions.h"

#include <algorithm>

#include "support/text.h"

namespace pyext {
namespace {

using control::CallResolver;
using control::CodeMap;

constexpr uint64_t kLargestVirtualTable = 1 << 16;

// Without optimisation, the call is a function or two further in.
bool calls_through_pointer(CodeMap& code, const CodeMap::Function& function, int depth) {
  const control::Callees callees = callees_of(code, function);
  return callees.has_pointer_call ||
         (depth > 0 && std::ranges::any_of(callees.functions, [&](const auto* callee) {
            return callee->library == function.library &&
                   contains(callee->site.symbol, "{lambda") &&
                   calls_through_pointer(code, *callee, depth - 1);
          }));
}

// By the Itanium C++ ABI, a pointer to a virtual function is its offset in the table plus 1, and
// then what to add to the object's address.
bool stop_in_captured(Address captures, std::span<const Address> objects, CallResolver& resolver) {
  const Address pointer = resolver.word(captures);
  if (resolver.stop_at(pointer)) return true;
  if (pointer.value() % kWord != 1 || pointer.value() >= kLargestVirtualTable) return false;
  bool found = false;
  for (const Address object : objects) {
    const Address table = resolver.word(object + resolver.word(captures + kWord).value());
    found = resolver.stop_at(resolver.word(table + (pointer.value() - 1))) || found;
  }
  return found;
}

}  // namespace

void stop_in(const BoundFunction& bound, std::span<const Address> objects, CallResolver& resolver) {
  CodeMap& code = resolver.code();
  const CodeMap::Function* converter = code.function_starting_at(bound.converter);
  if (!converter) return;
  const bool has_lines = code.has_lines(*converter);
  const bool is_stale =
      bound.captures_may_be_stale && !has_lines && !calls_through_pointer(code, *converter, 2);
  const bool found = !is_stale && stop_in_captured(bound.captures, objects, resolver);
  if (found && !(bound.captures_may_be_stale && has_lines)) return;
  // It is a lambda. Without lines, nothing says where in the converter that begins.
  if (has_lines) {
    resolver.stop_behind(bound.converter);
  } else {
    resolver.stop_at(bound.converter);
  }
}

}  // namespace pyext
