#include "control/module_line.h"

#include <algorithm>

#include "inspect/cpython/interpreters.h"
#include "inspect/values/traceback.h"
#include "support/file.h"
#include "support/log.h"

namespace pyext::control {
namespace {

constexpr std::string_view kModulePath = "module_path";

std::vector<cpython::Frame> python_frames_of(Address pthread, const cpython::Python& python) {
  for (const cpython::Interpreter& interpreter : cpython::read_runtime(python).interpreters) {
    for (const cpython::ThreadInfo& thread : interpreter.threads) {
      if (thread.pthread == pthread)
        return cpython::FrameReader(python).read(thread.address).frames;
    }
  }
  return {};
}

}  // namespace

bool has_module_path(const Frame& frame) {
  return !frame.site->annotation(kModulePath).empty();
}

void remove_module_paths(std::span<Frame> frames) {
  for (Frame& frame : frames) {
    if (!has_module_path(frame)) continue;
    Site site = *frame.site;
    std::erase_if(site.annotations,
                  [](const Annotation& each) { return each.name == kModulePath; });
    frame.site = std::make_shared<const Site>(std::move(site));
  }
}

std::string module_line(std::span<const Frame> frames) {
  const auto found = std::ranges::find_if(frames, has_module_path);
  if (found == frames.end()) return "";
  const Site& site = *found->site;
  return Style::plain(fmt::format("In the module {} ({} at {}:{}).", site.annotation(kModulePath),
                                  site.function, base_name(site.file), site.line)) +
         "\n";
}

std::string module_line(Host& host) try {
  if (!host.has_process()) return "";
  Stop& stop = host.stop();
  const std::optional<cpython::Python>& python = stop.installation().python;
  if (!python) return "";
  Process& process = stop.process();
  const Address pthread =
      process.c_runtime().pthread(process.target().registers(host.selected_thread()));
  std::vector<std::string> notes;
  return module_line(shown_frames(stop, python_frames_of(pthread, *python), std::nullopt, notes));
} catch (const Error& error) {
  log::failure("find the module of a stop", error);
  return "";
}

}  // namespace pyext::control
