#include "packs/torch/layout.h"

#include <elf.h>
#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/file.h"
#include "support/folders.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

using Json = nlohmann::ordered_json;

std::string lower(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string python_name(const std::string& name) {
  static const std::map<std::string, std::string> kOtherwise{{"Byte", "uint8"},
                                                             {"Char", "int8"},
                                                             {"Short", "int16"},
                                                             {"Int", "int32"},
                                                             {"Long", "int64"},
                                                             {"Half", "float16"},
                                                             {"Float", "float32"},
                                                             {"Double", "float64"},
                                                             {"ComplexHalf", "complex32"},
                                                             {"ComplexFloat", "complex64"},
                                                             {"ComplexDouble", "complex128"},
                                                             {"PrivateUse1", "privateuseone"}};
  const auto found = kOtherwise.find(name);
  return found == kOtherwise.end() ? lower(name) : found->second;
}

Layout::Names names_in(const Json& json, bool as_in_python) {
  Layout::Names names;
  for (const auto& [name, number] : json.items()) {
    names[number.get<uint64_t>()] = as_in_python ? python_name(name) : name;
  }
  return names;
}

void read_offsets(const Json& offsets, Layout& l) {
  const auto at = [&](const char* key) { return offsets.at(key).get<uint16_t>(); };
  l.tensor = {
      {at("tensor.storage")},   {at("tensor.autograd")},       {at("tensor.rank")},
      {at("tensor.sizes")},     {at("tensor.storage_offset")}, {at("tensor.count")},
      {at("tensor.dtype")},     {at("tensor.device")},         {at("tensor.keys")},
      at("tensor.inline_rank"), {at("tensor.policy_bit"), 2},  {at("tensor.symbolic_bit"), 1}};
  l.storage = {{at("storage.data")}, {at("storage.size")}};
  l.autograd = {{at("autograd.grad")}, {at("autograd.grad_fn")}, {at("autograd.requires_grad")}};
  l.scalar_tag = at("scalar.tag");
  l.scalar_value = at("scalar.value");
  l.ivalue_tag = at("ivalue.tag");
  l.ivalue_payload = at("ivalue.payload");
  l.ivalue_size = std::max<uint64_t>(at("ivalue.size"), 1);
  l.string_text = at("string.text");
  l.list_items = at("list.items");
  l.tuple_inline_count = at("tuple.inline_count");
  l.tuple_items = at("tuple.items");
  l.complex_value = at("complex.value");
}

EngineLayout read_engine(const Json& offsets) {
  const auto at = [&](const char* key) { return offsets.at(key).get<uint16_t>(); };
  const auto size = [&](const char* key) { return std::max<uint64_t>(at(key), 1); };
  EngineLayout l;
  l.device_queues = {at("engine.queues")};
  l.queue = {{at("queue.mutex")}, {at("queue.tasks")}};
  l.task = {size("task.size"),
            {at("task.graph_task")},
            {at("task.node")},
            {at("task.inputs")},
            {at("task.shutdown")}};
  l.graph_task = {{at("graph_task.id")},           {at("graph_task.depth")},
                  {at("graph_task.outstanding")},  {at("graph_task.failed")},
                  {at("graph_task.mutex")},        {at("graph_task.queue")},
                  {at("graph_task.dependencies")}, {at("graph_task.plan")},
                  {at("graph_task.roots")},        {at("graph_task.root_count")}};
  l.plan = {{at("plan.needed")}, {at("plan.captures")}};
  l.node = {
      {at("node.sequence_nr")}, {at("node.edges")}, {at("node.anomaly")}, {at("node.variable")}};
  l.edge = {size("edge.size"), {at("edge.node")}, {at("edge.input")}};
  l.anomaly_dict = at("anomaly.dict");
  return l;
}

// "2.14" for "2.14.1+cu130". Nothing for a nightly or a fork's "2.15.0a0+git1234".
std::string release_of(std::string_view version) {
  const auto parts = split(version.substr(0, version.find('+')), '.');
  const bool post = parts.size() == 4 && parts[3].starts_with("post");
  if ((parts.size() != 3 && !post) || !parse_unsigned(parts[2])) return "";
  return fmt::format("{}.{}", parts[0], parts[1]);
}

}  // namespace

bool Layout::has_key(uint64_t keys, std::string_view name) const {
  return std::ranges::any_of(dispatch_keys, [&](const auto& key) {
    return key.first == name && (keys & key.second) == key.second;
  });
}

Layout parse_layout(std::string_view json, const std::string& path) {
  try {
    const Json document = Json::parse(json);
    if (document.at("format") != kLayoutFormat) {
      log::debug("rejected the layout {}: its format is not {}", path, kLayoutFormat);
      throw Error("{} was made by a newer pyext; make it again with `pyext layout PYTHON`", path);
    }
    Layout layout;
    layout.cxx11_abi = document.at("cxx11_abi").get<bool>();
    read_offsets(document.at("offsets"), layout);
    if (document.contains("engine")) layout.engine = read_engine(document.at("engine"));
    if (document.contains("distributed")) {
      layout.distributed = distributed::make_layout(
          document.at("distributed").get<std::map<std::string, uint16_t>>());
    }
    layout.dtypes = names_in(document.at("dtypes"), true);
    layout.devices = names_in(document.at("devices"), true);
    layout.scalar_tags = names_in(document.at("scalar_tags"), false);
    layout.ivalue_tags = names_in(document.at("ivalue_tags"), false);
    for (const auto& [name, bits] : document.at("dispatch_keys").items()) {
      layout.dispatch_keys.emplace_back(name, bits.get<uint64_t>());
    }
    return layout;
  } catch (const Json::exception& error) {
    log::debug("rejected the layout {}: {}", path, error.what());
    throw Error("{} is damaged; make it again with `pyext layout PYTHON`", path);
  }
}

std::string layout_document(std::string_view probe_output, const std::string& version,
                            bool cxx11_abi) {
  return fmt::format("{{\"format\": {}, \"torch\": {}, \"cxx11_abi\": {},{}}}\n", kLayoutFormat,
                     Json(version).dump(-1, ' ', true, Json::error_handler_t::replace), cxx11_abi,
                     probe_output);
}

std::string layout_file_name(std::string_view version, Variant variant) {
  std::string name(version);
  std::ranges::replace(name, '/', '_');
  const std::string suffix =
      variant.architecture == "x86-64" ? "" : fmt::format("-{}", variant.architecture);
  return fmt::format("torch-{}-{}{}.json", name, variant.cxx11_abi ? "cxx11" : "pre-cxx11", suffix);
}

std::string users_layout_path(std::string_view version, Variant variant) {
  return data_folder() + "/layouts/" + layout_file_name(version, variant);
}

Layout load_layout(const std::string& version, Variant variant, const std::string& users_layout) {
  std::vector paths{users_layout_path(version, variant)};
  if (const std::string release = release_of(version); !release.empty()) {
    paths.push_back(share_folder() + "/layouts/" + layout_file_name(release, variant));
  } else {
    log::debug("rejected pyext's own layouts: torch {} is not a release", version);
  }
  std::optional<Layout> chosen;
  for (const std::string& path : paths) {
    const std::string content =
        path == paths.front() ? users_layout : read_file(path, kLargestLayout).value_or("");
    if (content.empty()) {
      log::debug("there is no layout {}", path);
    } else if (!chosen) {
      chosen = parse_layout(content, path);
      log::debug("chose the layout {} for torch {}", path, version);
    } else {
      // An older pyext made the user's layout without this section.
      chosen->distributed = parse_layout(content, path).distributed;
      log::debug("took the layout of torch.distributed from {}", path);
    }
    if (chosen && chosen->distributed) break;
  }
  if (chosen) return *chosen;
  throw Error("pyext has no layout for torch {}; make one with `pyext layout PYTHON`", version);
}

}  // namespace pyext::torch
