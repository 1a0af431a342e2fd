#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/file.h"

namespace pyext::run {

// Takes requests from the processes that the calling thread traces, and from no others.
//
// The socket's abstract name is made from that thread's id, which a tracee finds as TracerPid in
// its own status. A request is words with zero bytes between them, up to the end of the stream. The
// answer is "ok TEXT" or "error MESSAGE". python/pyext_debug/_tracer.py has the other end.
//
// A tracee may be waiting for its tracer at any moment, so nothing here waits for a tracee. The
// process gets SIGIO when serve() has more to do.
class WatcherSocket {
 public:
  // Returns the answer's text, or nothing to hang up. It may throw an Error.
  using Handler =
      std::function<std::optional<std::string>(int pid, const std::vector<std::string>& words)>;

  // Throws an Error if it cannot listen.
  explicit WatcherSocket(Handler handler);

  void serve();

 private:
  struct Connection {
    Descriptor fd;
    int pid = 0;
    std::string request;
    std::optional<std::string> unsent;  // the rest of the answer, once there is one
  };

  void accept_tracees();
  // Returns false when the connection is done with.
  bool advance(Connection& connection);
  std::string answer(const Connection& connection);

  Handler handler_;
  Descriptor listener_;
  std::vector<Connection> connections_;
};

}  // namespace pyext::run
