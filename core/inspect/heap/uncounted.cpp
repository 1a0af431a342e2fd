#include "inspect/heap/uncounted.h"

#include <set>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "inspect/stack/library_path.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::heap {
namespace {

// `name` is that of a native type. PyO3 puts its classes into "builtins", which CPython's own
// types never spell out.
bool is_of_extension(NodeReader& reader, const std::string& name) {
  if (!contains(name, ".")) return false;
  const std::string package = name.substr(0, name.find('.'));
  if (package == "builtins") return true;
  cpython::Types& types = reader.values().types();
  for (const cpython::Interpreter& each : reader.roots().runtime.interpreters) {
    const cpython::Object module = cpython::find_module(types.python(), each.address, package);
    const cpython::Object file = module ? types.own_attribute(module, "__file__") : module;
    if (!file || !types.of(file).derives_from("str")) continue;
    const std::string path = cpython::read_str(types.python(), file);
    return contains(path, "-packages/") || !library_path(path);
  }
  return false;
}

bool may_hide_memory(NodeReader& reader, const Shape& shape) try {
  if (shape.kind != Shape::Kind::kOther || shape.pack || shape.type->native_bases.empty())
    return false;
  for (ValueReader* each : reader.values().readers()) {
    HoldingsReader* pack = each->holdings_reader();
    if (pack && pack->allocates_little(*shape.type)) return false;
  }
  return shape.type->derives_from("mmap.mmap") ||
         is_of_extension(reader, shape.type->native_bases.front());
} catch (const Error& error) {
  log::failure("tell where a type comes from", error);
  return false;
}

}  // namespace

void note_uncounted_memory(const Graph& graph, const Forest& forest,
                           std::vector<std::string>& notes) {
  constexpr size_t kMostTypesNamed = 3;
  const Shapes& shapes = graph.reader.shapes();
  std::vector<bool> is_present(shapes.size());
  for (const Node node : forest.order) is_present[graph.records[node].shape] = true;
  std::set<std::string> names;
  for (size_t i = 0; i < is_present.size(); ++i) {
    if (is_present[i] && may_hide_memory(graph.reader, shapes[i]))
      names.insert(printable(shapes.name_of(shapes[i])));
  }
  if (names.empty()) return;
  notes.push_back(
      fmt::format("The value may hold more: pyext cannot count the buffers of objects of type {}.",
                  list_some(std::vector(names.begin(), names.end()), kMostTypesNamed)));
}

}  // namespace pyext::heap
