#pragma once

#include <unistd.h>

#include <chrono>
#include <string>

#include "inspect/tensor/reader.h"
#include "packs/context.h"

namespace pyext {

// A percentage on the terminal, once work has taken a while. It is wiped when the work ends.
class ProgressLine {
 public:
  explicit ProgressLine(const Output& output) : enabled_(output.shows_progress) {}
  ~ProgressLine() {
    if (width_ > 0) draw(std::string(width_, ' '));
  }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  tensor::Progress callback() {
    if (!enabled_) return {};
    return [this](uint64_t done, uint64_t total) {
      if (Clock::now() < next_) return;
      next_ = Clock::now() + std::chrono::milliseconds(200);
      const std::string text =
          fmt::format("Reading: {:3.0f}%. Ctrl-C stops.",
                      100 * static_cast<double>(done) / static_cast<double>(total));
      width_ = text.size();
      draw(text);
    };
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Not through the debugger: lldb holds a command's output back until it ends.
  static void draw(const std::string& text) {
    const std::string line = text + "\r";
    [[maybe_unused]] const ssize_t ignored = ::write(STDERR_FILENO, line.data(), line.size());
  }

  bool enabled_;
  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(500);
  size_t width_ = 0;
};

}  // namespace pyext
