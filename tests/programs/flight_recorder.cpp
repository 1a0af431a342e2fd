// Lets Python call the member functions of torch's FlightRecorder, given their addresses. Without a
// GPU, no ProcessGroupNCCL can be made to call them.

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace {

using Label = std::tuple<std::string, std::string>;
using Tensors = std::vector<void*>;  // An at::Tensor is one pointer.
using Room = std::array<uint64_t, 64>;
using Record = std::optional<size_t> (*)(void*, size_t, const Label&, size_t, size_t, size_t,
                                         std::string, const Tensors&, const Tensors&, void*, void*,
                                         std::chrono::milliseconds, std::shared_ptr<Room>, bool);

// A CUDAEvent that was never created says that it has happened, and asks no driver.
Room event;

}  // namespace

extern "C" {

void* recorder_of(void* (*function)(const std::string&), const char* backend) {
  return function(backend);
}

size_t record(Record function, void* recorder, const char* group, const char* title,
              size_t sequence, bool is_p2p, bool has_event, void* input, void* output) {
  const auto list = [](void* tensor) { return tensor ? Tensors{tensor} : Tensors(); };
  return function(recorder, std::stoul(group), {group, ""}, sequence, 0, 0, title, list(input),
                  list(output), nullptr, has_event ? &event : nullptr, std::chrono::seconds(600),
                  std::make_shared<Room>(), is_p2p)
      .value_or(0);
}

void record_members(void (*function)(void*, const Label&, std::vector<uint64_t>), void* recorder,
                    const char* group, const uint64_t* ranks, size_t count) {
  function(recorder, {group, ""}, {ranks, ranks + count});
}

void retire(void (*function)(void*, std::optional<size_t>, bool), void* recorder, size_t id) {
  function(recorder, id, false);
}
}
