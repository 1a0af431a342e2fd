#include "apps/run/error_output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>

#include "apps/run/helper_process.h"
#include "apps/run/inherited_descriptors.h"
#include "apps/run/signals.h"
#include "support/text.h"

namespace pyext::run {
namespace {

using namespace std::chrono_literals;

constexpr auto kReaderPatience = 1s;  // how long the job or its caller waits for a stalled reader
constexpr int kMostFinalWaits = 5;
constexpr auto kHelperPatience = 10min;
constexpr size_t kMostQueuedBytes = size_t{64} << 20;

Descriptor reopen(int fd, int flags) {
  return Descriptor(::open(fmt::format("/proc/self/fd/{}", fd).c_str(), flags | O_CLOEXEC));
}

bool is_writable(int fd, std::chrono::milliseconds patience) {
  pollfd waiting{fd, POLLOUT, 0};
  return ::poll(&waiting, 1, static_cast<int>(patience.count())) > 0;
}

// Returns how many bytes are done with. Those for a broken stream count as written.
size_t write_some(int fd, std::string_view text) {
  const ssize_t count = ::write(fd, text.data(), text.size());
  if (count > 0) return static_cast<size_t>(count);
  // The job may have made the stream non-blocking.
  return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : text.size();
}

// A pipe takes up to PIPE_BUF bytes whole or not at all. So it is always known what remains to be
// written, and the job's own output cannot land in the middle of a line.
std::string_view first_piece(std::string_view text) {
  if (text.size() <= PIPE_BUF) return text;
  const size_t last_newline = text.rfind('\n', PIPE_BUF - 1);
  return text.substr(0, last_newline == std::string_view::npos ? PIPE_BUF : last_newline + 1);
}

std::string dropped_notice(uint64_t count) {
  return fmt::format("pyext: dropped {}, as nothing read standard error.\n",
                     count_of(count, "message"));
}

}  // namespace

ErrorOutput::ErrorOutput() : writer_([this] { write_queue(); }) {}

ErrorOutput::~ErrorOutput() {
  {
    const std::scoped_lock lock(mutex_);
    finished_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

void ErrorOutput::close_if_shared_with_output() {
  struct stat status{};
  if (!is_same_file(STDOUT_FILENO, STDERR_FILENO) || ::fstat(STDERR_FILENO, &status) != 0 ||
      !S_ISFIFO(status.st_mode))
    return;
  // Another user's pipe cannot be opened again.
  if (!reopen(STDERR_FILENO, O_WRONLY | O_NONBLOCK)) return;
  const std::scoped_lock lock(mutex_);
  pipe_path_ = reopen(STDERR_FILENO, O_PATH);
  if (pipe_path_) close_stream(STDERR_FILENO);
}

void ErrorOutput::keep_open(bool keep) {
  const std::scoped_lock lock(mutex_);
  keep_open_ = keep;
  if (keep) open_pipe();
  close_idle_pipe();
}

void ErrorOutput::open_pipe() {
  if (pipe_path_ && !pipe_) pipe_ = reopen(pipe_path_.get(), O_WRONLY | O_NONBLOCK);
}

void ErrorOutput::close_idle_pipe() {
  if (queue_.empty() && !keep_open_) pipe_ = Descriptor();
}

int ErrorOutput::destination() const {
  return pipe_ ? pipe_.get() : STDERR_FILENO;
}

void ErrorOutput::say(std::string_view line) {
  write(fmt::format("pyext: {}\n", printable(line)));
}

void ErrorOutput::write(std::string text) {
  std::unique_lock lock(mutex_);
  if (queued_bytes_ > kMostQueuedBytes) {
    ++dropped_;
    return;
  }
  if (dropped_ > 0) text.insert(0, dropped_notice(std::exchange(dropped_, 0)));
  const bool was_stalled = !queue_.empty();
  open_pipe();
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(queue_.back().size()))
    queue_.emplace_back(first_piece(rest));
  queued_bytes_ += text.size();
  changed_.notify_all();
  // The wait puts a report before whatever the job prints next.
  if (!was_stalled) changed_.wait_for(lock, kReaderPatience, [&] { return queue_.empty(); });
}

void ErrorOutput::write_queue() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return finished_ || !queue_.empty(); });
    if (finished_) return;
    const int fd = destination();
    const std::string piece = queue_.front();
    lock.unlock();
    const bool writable = is_writable(fd, kReaderPatience);
    lock.lock();
    if (!writable || finished_) continue;
    lock.unlock();
    const size_t count = write_some(fd, piece);
    lock.lock();
    queued_bytes_ -= count;
    if (queue_.front().erase(0, count).empty()) queue_.pop_front();
    close_idle_pipe();
    if (queue_.empty()) changed_.notify_all();
  }
}

void ErrorOutput::finish() {
  std::unique_lock lock(mutex_);
  for (int waits = 0; waits < kMostFinalWaits; ++waits) {
    const size_t before = queued_bytes_;
    if (changed_.wait_for(lock, kReaderPatience, [&] { return queue_.empty(); })) break;
    if (queued_bytes_ == before) break;
  }
  finished_ = true;
  if (dropped_ > 0) {
    open_pipe();
    queue_.push_back(dropped_notice(dropped_));
  }
  if (queue_.empty()) return;
  const int fd = destination();
  start_helper("report-writer", {fd}, [&] {
    restore_default_signals();
    for (std::string_view piece : queue_) {
      while (!piece.empty() && is_writable(fd, kHelperPatience))
        piece.remove_prefix(write_some(fd, piece));
      if (!piece.empty()) return;
    }
  });
}

}  // namespace pyext::run
