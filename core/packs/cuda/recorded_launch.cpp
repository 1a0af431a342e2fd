#include "packs/cuda/recorded_launch.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/stack/library_path.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr size_t kKernelsNamed = 4;

std::string some_names(const Kernels& kernels) {
  std::vector<std::string> names;
  names.reserve(kernels.names.size());
  for (const std::string& name : kernels.names) names.push_back(short_name(name));
  return list_some(std::move(names), kKernelsNamed);
}

// With -rdc, nvcc puts a prefix before the symbol of a static kernel.
std::string whole_name(std::string_view symbol) {
  if (const size_t start = symbol.find("__Z");
      symbol.starts_with("__nv_static_") && start != std::string_view::npos)
    symbol.remove_prefix(start + 1);
  return demangle(symbol);
}

std::string without_template_arguments(std::string_view name) {
  const std::string shortened = short_name(name);
  return shortened.substr(0, shortened.find('<'));
}

std::string python_frames_key(const ThreadStack& thread) {
  std::string key;
  for (const Frame& frame : thread.frames) {
    if (is_python(frame)) key += fmt::format("{}:{}\n", frame.site->file, frame.site->line);
  }
  return key.empty() ? std::to_string(thread.tid) : key;
}

}  // namespace

std::string RecordedLaunch::summary() const {
  const size_t count = kernels.names.size();
  if (launch.is_graph) {
    return fmt::format("launch {}: the graph {}{}, stream {}", number, hex(launch.function),
                       count == 0 ? "" : " of " + some_names(kernels), hex(launch.stream));
  }
  const std::string name = count == 0 ? "the kernel with handle " + hex(launch.function)
                                      : (count > 1 ? "one of " : "") + some_names(kernels);
  return fmt::format("launch {}: {}, grid ({}), block ({}), {} of shared memory, stream {}", number,
                     name, fmt::join(launch.grid, ","), fmt::join(launch.block, ","),
                     count_of(launch.shared_bytes, "byte"), hex(launch.stream));
}

std::string RecordedLaunch::python_line() const {
  const Frame* frame = innermost_own_frame(host.frames);
  return frame ? fmt::format("{}:{}", base_name(frame->site->file), frame->site->line) : "";
}

std::vector<const RecordedLaunch*> launches_that_fit(const std::deque<RecordedLaunch>& launches,
                                                     const DeviceFocus& focus, Process& process) {
  if (focus.kernel.empty()) return {};
  const std::string name = whole_name(focus.kernel);
  const std::string family = without_template_arguments(name);
  std::map<Address, std::string> registered;
  const auto has_name = [&](const Kernels& kernels) {
    if (kernels.names.contains(name)) return true;
    if (!kernels.stub || without_template_arguments(*kernels.names.begin()) != family) return false;
    const auto [entry, is_new] = registered.try_emplace(kernels.stub);
    if (is_new) entry->second = whole_name(registered_kernel_of_stub(process, kernels.stub));
    return entry->second == name;
  };
  std::vector<const RecordedLaunch*> found;
  std::set<std::string> seen;
  for (size_t i = launches.size(); i-- > 0;) {
    const RecordedLaunch& each = launches[i];
    const Launch& launch = each.launch;
    const bool has_sizes = launch.grid == focus.grid_size && launch.block == focus.block_size;
    if ((has_sizes || launch.is_graph) && has_name(each.kernels) &&
        seen.insert(python_frames_key(each.host)).second)
      found.push_back(&each);
  }
  return found;
}

}  // namespace pyext::cuda
