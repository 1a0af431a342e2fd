#include "packs/numpy/steps.h"

#include <algorithm>
#include <array>

#include "control/call_resolver.h"
#include "inspect/cpython/line_cache.h"
#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::numpy {
namespace {

using control::CallResolver;
using control::PythonCall;
using cpython::Object;

// What follows the object header in a PyUFuncObject, which is public.
struct Ufunc {
  std::array<int32_t, 4> counts;
  Address loops;  // one function for each combination of types
  Address loop_data;
  int32_t loop_count;
};
// And in the dispatcher that wraps each function for __array_function__, from NumPy 1.25.
struct Dispatcher {
  Address vectorcall;
  Object attributes;
  Object picks_arrays;
  Object implementation;
};

// NumPy's own Python code prepares its arguments with these.
constexpr auto kPreparations = std::to_array<std::string_view>({"array",
                                                                "asarray",
                                                                "asanyarray",
                                                                "ascontiguousarray",
                                                                "normalize_axis_index",
                                                                "result_type",
                                                                "promote_types",
                                                                "can_cast",
                                                                "empty",
                                                                "empty_like",
                                                                "implement_array_function",
                                                                "__new__",
                                                                "__getitem__",
                                                                "__len__",
                                                                "__lt__",
                                                                "__le__",
                                                                "__eq__",
                                                                "__ne__",
                                                                "__gt__",
                                                                "__ge__"});

// An array's operator only passes its operands to a ufunc.
std::string_view ufunc_behind(std::string_view method) {
  static const std::map<std::string_view, std::string_view> kUfuncs{{"add", "add"},
                                                                    {"sub", "subtract"},
                                                                    {"mul", "multiply"},
                                                                    {"truediv", "divide"},
                                                                    {"floordiv", "floor_divide"},
                                                                    {"mod", "remainder"},
                                                                    {"matmul", "matmul"},
                                                                    {"and", "bitwise_and"},
                                                                    {"or", "bitwise_or"},
                                                                    {"xor", "bitwise_xor"},
                                                                    {"lshift", "left_shift"},
                                                                    {"rshift", "right_shift"},
                                                                    {"neg", "negative"},
                                                                    {"abs", "absolute"},
                                                                    {"invert", "invert"},
                                                                    {"lt", "less"},
                                                                    {"le", "less_equal"},
                                                                    {"eq", "equal"},
                                                                    {"ne", "not_equal"},
                                                                    {"gt", "greater"},
                                                                    {"ge", "greater_equal"}};
  if (!method.starts_with("__") || method.size() < 6) return "";
  method = method.substr(2, method.size() - 4);
  auto found = kUfuncs.find(method);
  if (found == kUfuncs.end() && (method[0] == 'r' || method[0] == 'i'))
    found = kUfuncs.find(method.substr(1));
  return found == kUfuncs.end() ? "" : found->second;
}

void stop_in_loops(Object object, CallResolver& resolver) {
  constexpr int32_t kMostLoops = 256;
  const auto ufunc = cpython::read_body<Ufunc>(resolver.python(), object);
  const std::vector<Address> loops = resolver.memory().read_array<Address>(
      ufunc.loops, static_cast<size_t>(std::clamp(ufunc.loop_count, 0, kMostLoops)));
  resolver.code().name_together(loops);
  for (const Address loop : loops) resolver.stop_at(loop);
}

// For add.reduce and the like.
bool stop_in_ufunc_method(const PythonCall& call, CallResolver& resolver) {
  constexpr auto kMethods =
      std::to_array<std::string_view>({"reduce", "accumulate", "reduceat", "outer", "at"});
  if (std::ranges::count(kMethods, call.name) == 0) return false;
  const cpython::Python& python = resolver.python();
  const Object bound = call.type.derives_from("builtin_function_or_method")
                           ? python.read(call.callee, python.layout.builtin.self)
                           : call.self;
  for (const auto& [argument, type] : resolver.arguments(bound)) {
    if (type->derives_from("numpy.ufunc")) stop_in_loops(argument, resolver);
  }
  return true;
}

bool resolve(CallResolver& resolver, const PythonCall& call) {
  const cpython::Python& python = resolver.python();
  if (call.type.derives_from("numpy.ufunc")) {
    stop_in_loops(call.callee, resolver);
    return true;
  }
  if (call.type.name.ends_with("_ArrayFunctionDispatcher")) {
    resolver.follow(cpython::read_body<Dispatcher>(python, call.callee).implementation);
    return true;
  }
  if (!call.library || !call.library->name().starts_with("_multiarray_umath.")) return false;
  if (stop_in_ufunc_method(call, resolver)) return true;
  if (!resolver.caller().is_users && std::ranges::count(kPreparations, call.name) > 0) return true;
  if (!call.self || !resolver.types().of(call.self).derives_from("numpy.ndarray"))
    return call.name.starts_with("__") && call.name != "__new__";  // a scalar or a dtype
  const std::string_view name = ufunc_behind(call.name);
  if (const Object ufunc =
          name.empty() ? Object() : cpython::module_variable(python, "numpy", name))
    resolver.follow(ufunc);
  return !name.empty() || call.name == "__len__";
}

}  // namespace

control::StepRules step_rules() {
  return {.resolve = resolve,
          .python_glue = {{"NumPy", {"-packages/numpy/"}, {}}},
          .source_folders = {"/include/numpy/"},
          .helpers = {"dispatcher_vectorcall"}};
}

}  // namespace pyext::numpy
