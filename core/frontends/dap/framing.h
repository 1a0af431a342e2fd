#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "frontends/dap/protocol.h"

// The messages of the Debug Adapter Protocol, as bytes: a Content-Length header, and then JSON.
namespace pyext::dap {

std::string framed(const Json& message);

class MessageReader {
 public:
  // Reads once, and waits if there is nothing yet. Returns false at the end of the input.
  bool read_from(int descriptor);
  void add(std::string_view bytes) { unread_ += bytes; }
  // Nothing if no whole message has arrived. Throws an Error for a damaged one, which it drops.
  std::optional<Json> take();

 private:
  std::string unread_;
};

// Returns false if the reader has gone away.
bool write_all(int descriptor, std::string_view bytes);

// These leave out "seq", which the relay adds.
Json event(std::string_view name, Json body = Json::object());
Json output_event(std::string_view category, std::string_view text);
Json response(const Json& request, Json body);
Json failure(const Json& request, std::string_view why);

}  // namespace pyext::dap
