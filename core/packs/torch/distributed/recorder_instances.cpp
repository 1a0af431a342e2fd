#include "packs/torch/distributed/recorder_instances.h"

#include <algorithm>
#include <map>

#include "packs/torch/identify.h"
#include "packs/torch/reader.h"

namespace pyext::torch::distributed {
namespace {

// FlightRecorder<c10::Event>::get()::instance
constexpr std::string_view kHostRecorder =
    "_ZZN4c10d14FlightRecorderIN3c105EventEE3getEvE8instance";
// getFlightRecorder(backend)::registry, a hash table from a backend's name to its recorder
constexpr std::string_view kRecorderRegistry =
    "_ZZN4c10d17getFlightRecorderERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEE8registry";
constexpr uint64_t kRegistryKeySize = 4 * kWord;
constexpr size_t kMostRecorders = 32;

// That of ProcessGroupNCCL, which torch has renamed three times. The newest name comes first.
constexpr std::array<std::string_view, 2> kDeviceRecorders{
    "_ZZN4c10d14FlightRecorderIN3c104cuda9CUDAEventEE3getEvE8instance",
    "_ZZN4c10d14FlightRecorderIN2at4cuda9CUDAEventEE3getEvE8instance"};
constexpr std::array<std::string_view, 2> kEarlyDeviceRecorders{
    "_ZZN4c10d14FlightRecorder3getEvE8instance", "_ZZN4c10d15NCCLTraceBuffer3getEvE8instance"};

// Each search is a pass over a large symbol table.
class RecorderSymbols {
 public:
  std::optional<Address> find(Library& library, std::string_view name) {
    const std::pair key(&library, name);
    if (const auto known = found_.find(key); known != found_.end()) return known->second;
    if (!library.binary()) return std::nullopt;
    // A static variable that is set at first use starts as zero.
    const auto symbol = library.binary_with_debug_file()->find_zeroed_variable(name);
    return found_[key] = symbol ? std::optional(library.load_address(symbol->value)) : std::nullopt;
  }

 private:
  std::map<std::pair<Library*, std::string_view>, std::optional<Address>> found_;
};

}  // namespace

RecorderInstances find_recorders(Process& process, const Layout& layout) {
  auto& symbols = process.lasting<RecorderSymbols>();
  Memory memory(process.target());  // The process's own cache may be older than a recorder.
  RecorderInstances found;
  const auto add = [&](Address variable, bool has_events) {
    found.has_symbols = true;
    const Remote<c10d::Recorder> recorder(memory.try_read<Address>(variable).value_or(Address()));
    if (recorder && memory.try_read<uint8_t>(layout.recorder.enabled.in(recorder)) == 1)
      found.on.push_back({recorder, has_events});
  };

  Library* host = process.libraries().named("libtorch_cpu.so");
  if (host && layout.recorder.serves_gloo) {
    if (const auto variable = symbols.find(*host, kHostRecorder)) add(*variable, false);
    const auto registry = layout.hook.group ? symbols.find(*host, kRecorderRegistry) : std::nullopt;
    const auto table = registry ? memory.try_read<libstdcxx::HashTable>(*registry) : std::nullopt;
    for (const Address item : table.value_or(libstdcxx::HashTable{}).items(memory, kMostRecorders))
      add(item + kRegistryKeySize, false);
  }
  for (const std::string_view file : {"libtorch_cuda.so", "libtorch_hip.so"}) {
    Library* device = process.libraries().named(file);
    if (!device) continue;
    for (const std::string_view name :
         layout.recorder.serves_gloo ? kDeviceRecorders : kEarlyDeviceRecorders) {
      if (const auto variable = symbols.find(*device, name)) {
        add(*variable, true);
        break;
      }
    }
  }
  return found;
}

const Layout& distributed_part(const torch::Layout& layout) {
  if (!layout.distributed) throw Error("this layout does not describe torch.distributed");
  return *layout.distributed;
}

const torch::Layout* layout_with_distributed(Stop& stop) {
  if (!find_c10(stop.process())) return nullptr;
  Tensors& tensors = stop.values().reader<Reader>().tensors();
  return tensors.has_layout() && tensors.layout().distributed ? &tensors.layout() : nullptr;
}

}  // namespace pyext::torch::distributed
