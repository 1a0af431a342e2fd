#pragma once

#include <unistd.h>

#include <chrono>
#include <string>

#include "inspect/tensor/reader.h"
#include "packs/context.h"
#include "support/text.h"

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
      if (is_due())
        show(fmt::format("{:3.0f}%", 100 * static_cast<double>(done) / static_cast<double>(total)));
    };
  }

  // For work whose total is not known. The count must only grow.
  std::function<void(uint64_t)> counter(std::string_view noun) {
    if (!enabled_) return {};
    return [this, noun](uint64_t done) {
      if (is_due()) show(count_of(done, noun));
    };
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_due() const { return Clock::now() >= next_; }

  void show(const std::string& amount) {
    next_ = Clock::now() + std::chrono::milliseconds(200);
    const std::string text = fmt::format("Reading: {}. Ctrl-C stops.", amount);
    width_ = text.size();
    draw(text);
  }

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
