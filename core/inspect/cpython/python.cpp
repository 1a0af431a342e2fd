#include "inspect/cpython/python.h"

#include <algorithm>
#include <vector>

#include "inspect/cpython/hashes.h"
#include "inspect/cpython/runtime_search.h"
#include "inspect/cpython/static_type_names.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

// How _Py_DebugOffsets starts, in every release that has it.
struct DebugHeader {
  std::array<char, 8> cookie;
  uint64_t version;
  uint64_t free_threaded;
};
constexpr size_t kDebugOffsetsSize = 2048;  // more than any release uses

// A program that embeds a static libpython need not export anything of it.
std::optional<Address> find_symbol(Library& library, std::string_view name) {
  const bool thorough = library.binary()->elf().is_program() && !library.is_c_runtime();
  return thorough ? library.find(name) : library.find_exported(name);
}

std::optional<Address> find_runtime(Library& library) {
  if (const Elf64_Shdr* section = library.binary()->elf().section(".PyRuntime")) {
    return library.load_address(section->sh_addr);
  }
  return find_symbol(library, "_PyRuntime");
}

// Before 3.11 no symbol gives the version. But Py_GetVersion() has written it, followed by the
// build's date and compiler, to a static buffer.
std::optional<Version> version_from_banner(Library& library, Memory& memory) {
  constexpr uint64_t kLargestScan = uint64_t{64} << 20;
  const Elf64_Shdr* bss = library.binary()->elf().section(".bss");
  if (!bss) return std::nullopt;
  std::string data(std::min(bss->sh_size, kLargestScan), '\0');
  if (!memory.try_read(library.load_address(bss->sh_addr),
                       std::as_writable_bytes(std::span(data)))) {
    return std::nullopt;
  }
  for (size_t dot = data.find('.', 1); dot != std::string::npos; dot = data.find('.', dot + 1)) {
    if (data[dot - 1] != '2' && data[dot - 1] != '3') continue;
    std::string_view banner = std::string_view(data).substr(dot - 1, 250);
    banner = banner.substr(0, banner.find('\0'));
    if (!contains(banner, " (") || !contains(banner, "[") || !banner.ends_with(']')) continue;
    if (auto version = Version::parse(banner)) return version;
  }
  return std::nullopt;
}

std::optional<Version> read_version(Library& library, Memory& memory) {
  const auto symbol = find_symbol(library, "Py_Version");
  const auto hex = symbol ? memory.try_read<uint64_t>(*symbol) : std::nullopt;
  return hex ? Version::from_hex(*hex) : version_from_banner(library, memory);
}

Installation without_file(Library& library) {
  return {
      &library,
      {},
      {},
      fmt::format("Python frames cannot be read: for {}, {}. For a core, put a copy of that file "
                  "in a folder, and give that with --search.",
                  library.path(), library.problem())};
}

// Without a file, no symbol may lead to the runtime.
bool needs_search(Library& library, Target& target) {
  if (library.has_file() || library.is_c_runtime()) return false;
  return library.has_symbols() ? may_hold_interpreter(target, library.range())
                               : is_named_python(library) || library.binary()->elf().is_program();
}

Python python_at(Address runtime, const Layout& layout, Library& library, Memory& memory) {
  Python python{memory, layout, Remote<RuntimeState>(runtime)};
  if (!library.has_file()) python.static_type_names = find_static_type_names(python);
  if (const auto secret = find_symbol(library, "_Py_HashSecret"))
    python.string_hash = find_string_hash(python, *secret);
  return python;
}

std::optional<Installation> examine(Library& library, Process& process) {
  Memory& memory = process.memory();
  const auto give_up = [&] {
    return is_named_python(library) ? std::optional(without_file(library)) : std::nullopt;
  };
  if (!library.binary()) return give_up();
  auto runtime = find_runtime(library);
  const bool must_search = !runtime && needs_search(library, process.target());
  if (must_search) runtime = find_runtime_by_cookie(library, memory);
  if (!runtime && !must_search && !library.find_exported("Py_GetVersion")) return std::nullopt;

  Installation found{&library, {}, {}, ""};
  const auto header = runtime ? memory.try_read<DebugHeader>(*runtime) : std::nullopt;
  const bool described = header && std::ranges::equal(header->cookie, kDebugCookie);
  found.version = described ? Version::from_hex(header->version) : read_version(library, memory);
  if (!found.version && must_search) return give_up();
  if (!found.version) {
    found.problem = "Python has not started yet, or its memory cannot be read.";
    return found;
  }

  std::vector<std::byte> offsets(described ? kDebugOffsetsSize : 0);
  const bool readable = runtime && memory.try_read(*runtime, offsets);
  const auto layout = find_layout(*found.version, described && header->free_threaded, offsets,
                                  process.architecture());
  if (!layout) {
    found.problem = fmt::format(
        "Python {} is not known to this pyext, which reads {}, so only native frames are shown.",
        found.version->text(), supported_versions());
  } else if (must_search && !runtime) {
    const auto by_shape = find_runtime_by_shape(library, memory, *layout);
    if (!by_shape) return without_file(library);
    found.python.emplace(python_at(*by_shape, *layout, library, memory));
  } else if (!readable) {
    found.problem = "Python's runtime state cannot be read, so only native frames are shown.";
  } else {
    found.python.emplace(python_at(*runtime, *layout, library, memory));
  }
  return found;
}

bool is_running(const Installation& found) {
  if (!found.python) return false;
  const Python& python = *found.python;
  const auto first = python.layout.runtime.interpreters.in(python.runtime);
  return python.memory.try_read<Address>(first).value_or(Address()).value() != 0;
}

struct KnownPython {
  std::optional<Installation> installation;
};

// A process that runs its own program again may get the same addresses, but has another hash key.
bool is_still_true(const Installation& found) {
  if (!found.python || !found.python->string_hash || !is_running(found)) return false;
  const StringHash& hash = *found.python->string_hash;
  return found.python->memory.try_read<decltype(hash.key)>(hash.key_address) == hash.key;
}

Installation search_libraries(Process& process) {
  // A process may map several: conda's program has its own copy, and an extension can bring
  // libpython too. The one that runs is the one that counts.
  std::optional<Installation> best;
  for (const bool likely : {true, false}) {
    for (Library& library : process.libraries().all()) {
      if (!library.is_loaded() || is_named_python(library) != likely) continue;
      auto found = examine(library, process);
      if (found && is_running(*found)) return std::move(*found);
      if (found) {
        log::debug("passed over the Python in {}: {}", library.path(),
                   found->problem.empty() ? "it has no interpreter" : found->problem);
      }
      if (found && (!best || (found->version && !best->version))) best.emplace(std::move(*found));
    }
  }
  return best.value_or(Installation{});
}

}  // namespace

bool is_named_python(const Library& library) {
  const std::string_view name = library.name();
  return name.starts_with("libpython2") || name.starts_with("libpython3") ||
         name.starts_with("python2") || name.starts_with("python3") || name == "python";
}

Installation find_python(Process& process) {
  std::optional<Installation>& known = process.lasting<KnownPython>().installation;
  if (!known || !is_still_true(*known)) known.emplace(search_libraries(process));
  return *known;
}

}  // namespace pyext::cpython
