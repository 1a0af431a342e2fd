#include "inspect/cpython/with_blocks.h"

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "support/log.h"

// A `with` block keeps its manager's __exit__ on the frame's value stack. The frame does not say
// how much of that stack is in use while it runs, but the innermost exception handler does: it
// would keep just the values that the enclosing blocks need.
namespace pyext::cpython {
namespace {

constexpr size_t kDeepestValueStack = 256;
constexpr size_t kMostGenerators = 16;

// Groups of six bits, highest first.
int64_t read_table_number(Cursor& table) {
  uint32_t value = 0;
  for (uint8_t byte = 0x40; byte & 0x40;) {
    byte = table.read<uint8_t>();
    value = (value << 6) | (byte & 0x3fU);
  }
  return value;
}

// In 3.12 a suspended frame stands at its yield, whose own handler in an `await` keeps all values.
// The instruction after that has the handler of the enclosing block.
bool stands_at_yield(const Python& python, Remote<FrameData> frame) {
  const Layout& layout = python.layout;
  if (layout.minor != 12 ||
      python.read(frame, layout.frame.owner) != layout.frame.owned_by_generator)
    return false;
  const Object generator(frame - static_cast<uint64_t>(layout.generator.frame.offset));
  return python.read(generator, layout.generator.state) == layout.generator.at_yield;
}

int64_t depth_of_handler(const Python& python, Remote<FrameData> frame, Object code) {
  constexpr size_t kLargestTable = size_t{1} << 20;
  constexpr int kMostBlocks = 20;
  const Layout& layout = python.layout;
  if (layout.frame.blocks) {
    const int count = python.read(frame, layout.frame.block_count);
    if (count <= 0 || count > kMostBlocks) return 0;
    const Remote<TryBlock> last(layout.frame.blocks.in(frame) +
                                (static_cast<uint64_t>(count - 1) * layout.block.size));
    return python.read(last, layout.block.stack_depth);
  }
  const std::string bytes =
      read_bytes(python, python.read(code, layout.code.exception_table), kLargestTable);
  const int64_t instruction =
      (instruction_offset(python, frame, code) / 2) + (stands_at_yield(python, frame) ? 1 : 0);
  for (Cursor table(bytes_of(bytes), "the exception table"); !table.at_end();) {
    const int64_t start = read_table_number(table);
    const int64_t length = read_table_number(table);
    read_table_number(table);  // where the handler is
    const int64_t depth = read_table_number(table) >> 1;
    if (start <= instruction && instruction < start + length) return depth;
  }
  return 0;
}

std::vector<Address> values_of_blocks(const Python& python, Remote<FrameData> frame) {
  const Layout& layout = python.layout;
  const Object code = untagged(python.read(frame, layout.frame.code));
  const auto depth = static_cast<size_t>(depth_of_handler(python, frame, code));
  if (depth == 0) return {};
  size_t variables = 0;
  for (const auto names : {layout.code.names, layout.code.cell_names, layout.code.free_names})
    variables += names ? sequence_size(python, python.read(code, names)) : 0;
  return python.memory.read_array<Address>(layout.frame.variables.in(frame) + (variables * kWord),
                                           std::min(depth, kDeepestValueStack));
}

bool is_exit_function(Types& types, Object function, std::string_view exit) {
  const Python& python = types.python();
  const Type& type = types.of(function);
  if (type.derives_from("function"))
    return read_str(python, python.read(function, python.layout.function.qualified_name))
        .ends_with(exit);
  return type.derives_from("method_descriptor") &&
         str_equals(python, types.own_attribute(function, "__name__"), exit);
}

// From 3.14 the method is not bound, and its manager is the `next` value.
Object manager_of(Types& types, Object value, Object next, std::string_view exit) {
  const Python& python = types.python();
  const Layout& layout = python.layout;
  const Type& type = types.of(value);
  if (type.derives_from("builtin_function_or_method")) {
    const auto name = python.memory.read<Address>(python.read(value, layout.builtin.definition));
    return python.memory.read_string(name, exit.size() + 1) == exit
               ? python.read(value, layout.builtin.self)
               : Object();
  }
  if (type.derives_from("method"))
    return is_exit_function(types, python.read(value, layout.method.function), exit)
               ? python.read(value, layout.method.self)
               : Object();
  return is_exit_function(types, value, exit) ? next : Object();
}

Remote<FrameData> generator_frame(Types& types, Object manager) {
  const std::string& name = types.of(manager).name;
  const bool is_async = name == "_AsyncGeneratorContextManager";
  if (!is_async && name != "_GeneratorContextManager") return {};
  const Object generator = types.own_attribute(manager, "gen");
  if (!generator || !types.of(generator).derives_from(is_async ? "async_generator" : "generator"))
    return {};
  const auto inside = types.python().layout.generator.frame;
  return inside ? inside.in(generator)
                : Remote<FrameData>(
                      types.own_attribute(generator, is_async ? "ag_frame" : "gi_frame"));
}

}  // namespace

std::vector<Object> entered_managers(Types& types, const Frame& frame, std::string_view exit) {
  std::vector<Object> managers;
  std::vector<Remote<FrameData>> frames{frame.address};
  for (size_t at = 0; at < frames.size() && at <= kMostGenerators; ++at) {
    const std::vector<Address> values = values_of_blocks(types.python(), frames[at]);
    for (size_t i = 0; i < values.size(); ++i) {
      try {
        const Object next = i + 1 < values.size() ? untagged(values[i + 1]) : Object();
        const Object manager = manager_of(types, untagged(values[i]), next, exit);
        if (!manager) continue;
        managers.push_back(manager);
        if (const auto inner = generator_frame(types, manager)) frames.push_back(inner);
      } catch (const ReadError& error) {
        log::trace("a value on a frame's stack is no object: {}", error.what());
      }
    }
  }
  return managers;
}

bool uses_name(const Python& python, const Frame& frame, std::string_view name) {
  constexpr size_t kMostNames = 4096;
  const Object names = python.read(frame.code->address, python.layout.code.used_names);
  return std::ranges::any_of(sequence_items(python, names, kMostNames),
                             [&](Object each) { return str_equals(python, each, name); });
}

}  // namespace pyext::cpython
