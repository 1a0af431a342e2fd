#include "packs/torch/distributed/groups.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "packs/torch/distributed/recorder.h"
#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

constexpr size_t kMostGroups = 10'000;
constexpr size_t kMostBackends = 32;
constexpr size_t kLongestText = 4096;

// A dict whose keys are process groups.
class ByGroup {
 public:
  ByGroup(const Objects& objects, cpython::Object dict) {
    for (const auto& [key, value] : objects.items(dict, kMostGroups)) values_[key] = value;
  }
  cpython::Object operator[](cpython::Object group) const {
    const auto found = values_.find(group);
    return found == values_.end() ? cpython::Object() : found->second;
  }

 private:
  std::unordered_map<Address, cpython::Object> values_;
};

}  // namespace

std::optional<int> Group::global_rank(std::optional<int> own) const {
  if (!own || *own < 0 || std::cmp_greater_equal(*own, global_ranks->size())) return std::nullopt;
  return (*global_ranks)[static_cast<size_t>(*own)];
}

const Layout* distributed_layout(Tensors& tensors) {
  if (!tensors.has_layout()) return nullptr;
  const std::optional<Layout>& layout = tensors.layout().distributed;
  return layout ? &*layout : nullptr;
}

std::string job_of_method(std::string_view init_method) {
  constexpr std::string_view kFile = "file://";
  const std::string_view url = init_method.substr(0, init_method.find('?'));
  if (url.starts_with(kFile)) return std::string(url.substr(kFile.size()));
  if (!url.starts_with("tcp://")) return "";
  const auto port = parse_unsigned(url.substr(url.rfind(':') + 1));
  return port.value_or(0) == 0 ? "" : std::to_string(port.value_or(0));
}

std::string job_of_store(Tensors& tensors, Address store) {
  constexpr int kMostPrefixes = 16;
  const Layout* layout = distributed_layout(tensors);
  if (!layout || !layout->store.inner) return "";
  Memory& memory = tensors.memory();
  Remote<c10d::Store> inner(store);
  for (int i = 0; i < kMostPrefixes && tensors.rtti().type_of(inner).is_a("c10d::PrefixStore"); ++i)
    inner = memory.read(inner, layout->store.inner);
  const DynamicType& type = tensors.rtti().type_of(inner);
  if (type.is_a("c10d::TCPStore")) return std::to_string(memory.read(inner, layout->store.port));
  if (!type.is_a("c10d::FileStore")) return "";
  return memory.read_string(memory.read(inner, layout->store.path), kLongestText);
}

cpython::Object WorldReader::find_module() const {
  return objects_.module("torch.distributed.distributed_c10d");
}

cpython::Object WorldReader::default_group(cpython::Object module) const {
  const cpython::Object group =
      objects_.attribute(objects_.attribute(module, "_world"), "_default_pg");
  return objects_.is_none(group) ? cpython::Object() : group;
}

Remote<c10d::ProcessGroup> WorldReader::native_group(cpython::Object object) {
  const Address bound = objects_.bound_object(object);
  const bool is_readable =
      distributed_layout(tensors_) && tensors_.rtti().type_of(bound).is_a("c10d::ProcessGroup");
  return Remote<c10d::ProcessGroup>(is_readable ? bound : Address());
}

// `ranks` maps each global rank to the rank within the group. torch sets it after it has
// registered the group, so it can be missing for a moment.
const WorldReader::Members& WorldReader::members(const Group& group, cpython::Object ranks,
                                                 std::optional<int> world_size) {
  Members& known = members_[{group.object, group.report.name}];
  if (!known.list.empty()) return known;
  std::vector<int> global_ranks;
  if (group.report.is_default && world_size) {
    global_ranks.resize(static_cast<size_t>(*world_size));
    std::iota(global_ranks.begin(), global_ranks.end(), 0);
  } else {
    const std::vector<cpython::Item> items = objects_.items(ranks, RankList::kLimit);
    global_ranks.resize(items.size(), -1);
    for (const auto& [key, value] : items) {
      const auto global = objects_.number(key);
      const auto own = objects_.number(value);
      if (!global || !own || std::cmp_greater_equal(*own, items.size()))
        throw ReadError(ranks, "the ranks of a process group are damaged");
      global_ranks[static_cast<size_t>(*own)] = *global;
    }
  }
  known.list = RankList::of(global_ranks);
  known.global_ranks = std::make_shared<const std::vector<int>>(std::move(global_ranks));
  return known;
}

// An empty `device` stands for any.
void WorldReader::find_backend(const Layout& layout, std::string_view device, Group& group) {
  Memory& memory = tensors_.memory();
  const torch::Layout::Names& devices = tensors_.layout().devices;
  for (const Address item :
       memory.read(group.native, layout.group.backends_by_device).items(memory, kMostBackends)) {
    const auto name = devices.find(memory.read<uint8_t>(item));
    if (!device.empty() && (name == devices.end() || name->second != device)) continue;
    group.backend = memory.read<Remote<c10d::Backend>>(item + kWord);
    if (tensors_.rtti().type_of(group.backend).is_a("c10d::ProcessGroupWrapper")) {
      group.checker = memory.read(group.backend, layout.wrapper.checker);
      group.backend = memory.read(group.backend, layout.wrapper.backend);
    }
    group.is_gloo = tensors_.rtti().type_of(group.backend).is_a("c10d::ProcessGroupGloo");
    return;
  }
}

// `config` is such as "cpu:gloo,cuda:nccl". Devices for which it names one backend share that.
void WorldReader::add_backends(Group group, std::string_view config, std::vector<Group>& groups) {
  const Layout* layout = group.native ? distributed_layout(tensors_) : nullptr;
  if (layout) {
    const Address text = tensors_.memory().read(group.native, layout->group.description);
    group.report.description = tensors_.memory().read_string(text, kLongestText);
    if (group.report.description == "undefined") group.report.description.clear();
  }
  std::vector<std::pair<std::string_view, std::string_view>> backends;  // the name, and a device
  for (const std::string_view part : split(config, ',')) {
    const std::string_view name = part.substr(part.find(':') + 1);
    if (std::ranges::count(backends | std::views::keys, name) == 0)
      backends.emplace_back(name, part.substr(0, part.find(':')));
  }
  if (backends.size() <= 1) backends = {{backends.empty() ? "" : backends[0].first, ""}};
  for (const auto& [name, device] : backends | std::views::take(kMostBackends)) {
    Group& added = groups.emplace_back(group);
    added.report.backend = name;
    added.report.queues_on_device = runs_on_device(name);
    if (layout) find_backend(*layout, device, added);
  }
}

// init_process_group installs a hook that puts "[rank2]" before each line of a traceback. Python's
// own state has the rank nowhere else.
std::optional<int> WorldReader::rank_in_excepthook() const {
  constexpr std::string_view kStart = "[rank";
  const std::string prefix = objects_.text(objects_.captured(
      objects_.attribute(objects_.module("sys"), "excepthook"), "excepthook_prefix"));
  if (!prefix.starts_with(kStart) || !prefix.ends_with(']')) return std::nullopt;
  const auto rank = parse_unsigned(prefix.substr(kStart.size(), prefix.size() - kStart.size() - 1));
  return rank && *rank < RankList::kLimit ? std::optional(static_cast<int>(*rank)) : std::nullopt;
}

World WorldReader::read() {
  const cpython::Object module = find_module();
  const cpython::Object main = default_group(module);
  if (!main) return {};
  const auto global = [&](std::string_view name) { return objects_.attribute(module, name); };
  const ByGroup ranks(objects_, global("_pg_group_ranks"));
  const ByGroup configs(objects_, global("_pg_backend_config"));

  World world;
  const Layout* layout = distributed_layout(tensors_);
  if (const auto native = native_group(main); native && layout) {
    world.rank = tensors_.memory().read(native, layout->group.rank);
    world.size = tensors_.memory().read(native, layout->group.size);
    if (world.rank < 0 || world.rank >= world.size || world.size > RankList::kLimit)
      throw ReadError(native, "a process group whose rank is impossible");
  }
  for (const auto& [object, name] : objects_.items(global("_pg_names"), kMostGroups)) {
    Group group{.report = {.name = objects_.text(name), .is_default = object == main},
                .object = object};
    const Members& known = members(group, ranks[object], world.size);
    if (known.list.empty()) continue;
    group.report.members = known.list;
    group.global_ranks = known.global_ranks;
    group.native = native_group(object);
    if (object == main && !world.size) world.size = static_cast<int>(known.list.size());
    add_backends(std::move(group), objects_.text(configs[object]), world.groups);
  }
  if (!world.rank) world.rank = rank_in_excepthook();

  const auto backend_and_store = objects_.elements(ByGroup(objects_, global("_pg_map"))[main], 2);
  if (backend_and_store.size() == 2)
    world.job = job_of_store(tensors_, objects_.bound_object(backend_and_store[1]));
  if (world.job.empty())
    world.job = job_of_method(objects_.text(global("_default_pg_init_method")));
  return world;
}

}  // namespace pyext::torch::distributed
