#include "inspect/cpython/layout.h"

#include <algorithm>
#include <array>

#include "support/log.h"

namespace pyext::cpython {
namespace {

// What the generated tables call. There is a table for each release that changed a layout.
class Filler {
 public:
  Filler(Bytes debug_offsets, const Architecture& architecture)
      : debug_offsets_(debug_offsets), architecture_(architecture.name()) {}

  // A table is for x86-64, and ends with what differs on each other architecture.
  bool is_on(std::string_view architecture) const { return architecture_ == architecture; }

  // `position` is where _Py_DebugOffsets gives this field's offset.
  template <class Owner, class T>
  void described(Field<Owner, T>& field, int32_t offset, size_t position) const {
    field.offset = offset;
    if (position + sizeof(uint64_t) > debug_offsets_.size()) return;
    field.offset = static_cast<int32_t>(
        Cursor(debug_offsets_.subspan(position), "_Py_DebugOffsets").read<uint64_t>());
  }

 private:
  Bytes debug_offsets_;
  std::string_view architecture_;
};

struct Table {
  int minor;
  int micro;
  bool free_threaded;
  void (*fill)(Layout& l, const Filler& f);
};

const auto kTables = std::to_array<Table>({
#include "cpython_layouts.inc"
});

}  // namespace

std::optional<Layout> find_layout(const Version& version, bool free_threaded, Bytes debug_offsets,
                                  const Architecture& architecture) {
  // The newest table that is not newer than the release, or else the oldest.
  const auto distance = [&](const Table& table) {
    return table.micro <= version.micro ? version.micro - table.micro : 1000 + table.micro;
  };
  const Table* best = nullptr;
  for (const Table& table : kTables) {
    if (table.minor != version.minor || table.free_threaded != free_threaded) continue;
    if (!best || distance(table) < distance(*best)) best = &table;
  }
  const char* build = free_threaded ? "free-threaded Python" : "Python";
  if (version.major != 3 || !best) {
    log::debug("there is no layout for {} {}", build, version.text());
    return std::nullopt;
  }
  log::debug("chose the layout of 3.{}.{} for {} {}", best->minor, best->micro, build,
             version.text());
  Layout layout;
  layout.minor = version.minor;
  layout.free_threaded = free_threaded;
  best->fill(layout, Filler(debug_offsets, architecture));
  return layout;
}

std::string supported_versions() {
  const auto [oldest, newest] = std::ranges::minmax(kTables, {}, &Table::minor);
  return fmt::format("3.{} to 3.{}", oldest.minor, newest.minor);
}

}  // namespace pyext::cpython
