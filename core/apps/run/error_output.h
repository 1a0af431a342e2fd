#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "support/file.h"

namespace pyext::run {

// pyext's standard error, which it shares with the job. The job waits whenever its tracer does, so
// a thread of its own does the writing, and no method waits long for the reader.
class ErrorOutput {
 public:
  // Create it after the signals are blocked, so that its thread takes none of them.
  ErrorOutput();
  ~ErrorOutput();
  ErrorOutput(const ErrorOutput&) = delete;
  ErrorOutput& operator=(const ErrorOutput&) = delete;

  // If standard error is the pipe of standard output, as after `2>&1`, closes it, so that the
  // reader sees the job close its output. It is then opened again for each message.
  void close_if_shared_with_output();
  // Keeps such a pipe open for a message that is still to come, perhaps after the job has ended.
  void keep_open(bool keep);

  void write(std::string text);
  // One line, after "pyext: ".
  void say(std::string_view line);

  // Call this just before the process ends. What the reader does not take soon is left to a helper
  // process.
  void finish();

 private:
  void write_queue();
  void open_pipe();
  void close_idle_pipe();
  int destination() const;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> queue_;  // in pieces of one write() each
  size_t queued_bytes_ = 0;
  uint64_t dropped_ = 0;  // messages that found the queue full
  bool keep_open_ = false;
  bool finished_ = false;
  Descriptor pipe_path_;  // an O_PATH descriptor, which does not count as a writer of the pipe
  Descriptor pipe_;
  std::thread writer_;
};

}  // namespace pyext::run
