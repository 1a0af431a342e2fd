#pragma once

#include <chrono>
#include <deque>
#include <mutex>
#include <optional>

#include "frontends/dap/framing.h"
#include "support/file.h"

namespace pyext::dap {

// The Server's connection to the relay, and so to the editor. The relay has checked that each
// request has a "seq", a "command" and an object of "arguments".
class Link {
 public:
  explicit Link(int descriptor);

  // Any thread may call this.
  void send(const Json& message);

  // Only one thread at a time may call the rest.

  int descriptor() const { return socket_.get(); }
  // Waits for input, and adds what has come to requests().
  void receive();
  // Returns false if no input has come in that time.
  bool await_input(std::chrono::milliseconds longest) const;
  std::deque<Json>& requests() { return requests_; }
  // The editor has gone.
  bool is_closed() const { return is_closed_; }

 private:
  Descriptor socket_;
  std::mutex sending_;
  MessageReader reader_;
  std::deque<Json> requests_;
  bool is_closed_ = false;
};

}  // namespace pyext::dap
