#include "packs/cuda/handles.h"

#include "inspect/target/target_files.h"
#include "packs/cuda/fat_binary.h"
#include "platform/runtime/names.h"
#include "support/log.h"

namespace pyext::cuda {
namespace {

constexpr size_t kLongestKernelName = 1 << 16;
constexpr size_t kLongestModulePath = 4096;
constexpr size_t kLargestModuleFile = size_t{64} << 20;
constexpr size_t kMostEnumerated = 1 << 16;

// None if they cannot be read: the module's handle may be that of an earlier one.
Kernels module_at(Role role, Address argument, Process& process) try {
  std::set<std::string> symbols;
  if (role == Role::kLoadData) {
    symbols = kernels_of_module(process.memory(), argument);
  } else if (const auto file = process.target().files().open(
                 process.memory().read_string(argument, kLongestModulePath));
             file && file->size() < kLargestModuleFile) {
    symbols = kernels_of_module(file->read_all(kLargestModuleFile));
  }
  Kernels kernels;
  for (const std::string& symbol : symbols) kernels.names.insert(demangle(symbol));
  return kernels;
} catch (const Error& error) {
  log::failure("list the kernels of a module", error);
  return {};
}

}  // namespace

Kernels& Handles::kernels_of(Address handle, Process& process) {
  const auto [entry, is_new] = kernels_.try_emplace(handle);
  if (const std::string symbol = is_new ? kernel_of_stub(process, handle) : ""; !symbol.empty())
    entry->second = {{demangle(symbol)}, handle};
  return entry->second;
}

void Handles::on_call(Role role, int tid, const Registers& registers, Process& process) {
  Memory& memory = process.memory();
  const auto argument = [&](size_t i) { return registers.argument(i, memory); };
  Call call{tid, role, argument(0)};
  switch (role) {
    case Role::kAlias:
    case Role::kInstantiate:
      call.kernels = kernels_of(argument(1), process);
      break;
    case Role::kLookup:
      call.kernels.names = {demangle(memory.read_string(argument(2), kLongestKernelName))};
      break;
    case Role::kName:
      call.named = argument(1);
      break;
    case Role::kLoadData:
    case Role::kLoadFile:
      // The program may free the image as soon as the call has returned.
      call.kernels = module_at(role, argument(1), process);
      break;
    case Role::kEnumerate:
      // The driver promises no order, so each handle may be any kernel of the module.
      call.kernels = kernels_of(argument(2), process);
      call.count = std::min<size_t>(static_cast<uint32_t>(argument(1).value()), kMostEnumerated);
      if (!call.kernels.names.empty()) call.count = std::min(call.count, call.kernels.names.size());
      break;
    case Role::kBeginCapture:
      captures_[argument(0)] = {tid};
      return;
    case Role::kEndCapture: {
      // The runtime's call has taken the capture when the driver's follows.
      auto capture = captures_.extract(argument(0));
      call.result = argument(1);
      if (capture) call.kernels = std::move(capture.mapped().kernels);
      break;
    }
    default:
      return;
  }
  pending_.emplace(memory.read<Address>(registers.sp()), std::move(call));
}

void Handles::finish(const Call& call, Memory& memory) {
  for (const Address result : memory.read_array<Address>(call.result, call.count)) {
    if (!result) continue;
    if (call.role == Role::kName) {
      kernels_[call.named].names = {demangle(memory.read_string(result, kLongestKernelName))};
    } else {
      kernels_[result] = call.kernels;
    }
  }
}

void Handles::on_return(Address pc, int tid, Process& process) {
  // After a tail call, two calls return at once. The outer one has the last word.
  std::vector<Call> returned;
  std::erase_if(pending_, [&](const auto& entry) {
    const bool has_returned = entry.first == pc && entry.second.tid == tid;
    if (has_returned) returned.insert(returned.begin(), entry.second);
    return has_returned;
  });
  for (const Call& call : returned) {
    try {
      finish(call, process.memory());
    } catch (const ReadError& error) {
      log::failure("read the result of a call of CUDA", error);
    }
  }
}

void Handles::on_launch(const Launch& launch, int tid, Process& process) {
  // Other streams join a capture through events. Usually the capturing thread feeds those.
  for (auto& [stream, capture] : captures_) {
    if (stream != launch.stream && capture.tid != tid) continue;
    const std::set<std::string>& names = kernels_of(launch.function, process).names;
    capture.kernels.names.insert(names.begin(), names.end());
  }
}

void Handles::add_returns(std::vector<Address>& out) const {
  for (const auto& [pc, call] : pending_) out.push_back(pc);
}

void Handles::forget_calls() {
  pending_.clear();
  captures_.clear();
}

}  // namespace pyext::cuda
