#include "packs/torch/identify.h"

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/objects.h"
#include "inspect/target/target_files.h"
#include "support/environment.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

std::optional<std::string> version_in_memory(const cpython::Python& python) {
  try {
    for (const cpython::Interpreter& interpreter : cpython::read_runtime(python).interpreters) {
      const cpython::Object module =
          cpython::find_module(python, interpreter.address, "torch.version");
      if (!module) continue;
      return cpython::read_str(
          python, cpython::Dict::attributes_of(python, module).get("__version__"), 100);
    }
  } catch (const ReadError& error) {
    log::failure("read torch's version from its module", error);
    return std::nullopt;
  }
  return std::nullopt;
}

std::optional<std::string> version_in_header(std::string_view source) {
  std::string version;
  for (const std::string_view part : {"MAJOR", "MINOR", "PATCH"}) {
    const std::string definition = fmt::format("#define TORCH_VERSION_{} ", part);
    const size_t at = source.find(definition);
    if (at == std::string_view::npos) return std::nullopt;
    std::string_view rest = source.substr(at + definition.size());
    version.append(version.empty() ? "" : ".").append(take_word(rest));
  }
  return version;
}

// A wheel, a conda environment and the libtorch archive all have these beside their lib folder.
std::optional<std::string> version_in_files(Target& target, const Library& c10) {
  const auto read = [&](std::string_view part) {
    const std::string path = fmt::format("{}/{}", directory_name(directory_name(c10.path())), part);
    const auto file = target.files().open(path);
    return file ? file->read_all(1 << 16) : std::string();
  };
  if (auto version = version_in_module(read("version.py"))) return version;
  return version_in_header(read("include/torch/headeronly/version.h") +
                           read("include/torch/csrc/api/include/torch/version.h"));
}

struct KnownLayout {
  std::optional<Layout> layout;
  std::string version;
  std::optional<FileId> users_file;  // The user may make a layout between two stops.
};

}  // namespace

Library* find_c10(Process& process) {
  return process.libraries().named("libc10.so");
}

Layout find_layout(Process& process, const cpython::Python* python) {
  Library* c10 = find_c10(process);
  if (!c10) throw Error("the program has not loaded torch's libc10.so");
  if (!c10->has_symbols()) throw Error("for {}, {}", c10->path(), c10->problem());
  std::optional<std::string> version = python ? version_in_memory(*python) : std::nullopt;
  Answers& answers = process.target().answers();
  version = answers.ask("torch version", "", [&] {
    const std::string given = environment("PYEXT_TORCH_VERSION");
    if (!given.empty()) return std::optional(given);
    return version ? version : version_in_files(process.target(), *c10);
  });
  if (!version) {
    throw Error("torch's version is not known; give it, as in PYEXT_TORCH_VERSION=2.9.1");
  }
  const Variant variant{uses_cxx11_abi(*c10->binary()), process.architecture().name()};
  const std::optional<FileId> users_file = file_id(users_layout_path(*version, variant));
  auto& known = process.lasting<KnownLayout>();
  if (known.layout && known.version == *version && known.users_file == users_file)
    return *known.layout;
  const std::string users_layout = answers.ask("torch layout", "", [&] {
    return read_file(users_layout_path(*version, variant), kLargestLayout).value_or("");
  });
  Layout layout = load_layout(*version, variant, users_layout);
  known = {layout, *version, users_file};
  return layout;
}

std::optional<std::string> version_in_module(std::string_view source) {
  for (const std::string_view line : split(source, '\n')) {
    const size_t open = line.find_first_of("'\"");
    if (!line.starts_with("__version__") || open == std::string_view::npos) continue;
    return std::string(line.substr(open + 1, line.find(line[open], open + 1) - open - 1));
  }
  return std::nullopt;
}

bool uses_cxx11_abi(const Binary& c10) {
  return !c10.find_exported("_ZNK3c106Device3strEv");  // c10::Device::str() with the older string
}

}  // namespace pyext::torch
