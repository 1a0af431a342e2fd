#include "frontends/dap/framing.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "support/text.h"

namespace pyext::dap {
namespace {

constexpr std::string_view kLengthHeader = "Content-Length:";
constexpr size_t kLongestHeader = 4096;
constexpr uint64_t kLongestMessage = uint64_t{256} << 20;

Json parse_message(std::string_view text) {
  // Copying and writing JSON are recursive.
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    constexpr int kDeepest = 64;
    if (depth > kDeepest) throw Error("its JSON is nested too deeply.");
    return true;
  };
  Json message = Json::parse(text, limit_depth, false);
  if (!message.is_object()) throw Error("it is no JSON object.");
  return message;
}

Json answer_to(const Json& request, bool success) {
  const Json command = request.value("command", Json());
  return {{"type", "response"},
          {"request_seq", request.at("seq")},
          {"command", command.is_string() ? command : Json("")},
          {"success", success}};
}

}  // namespace

std::string framed(const Json& message) {
  const std::string body = message.dump(-1, ' ', false, Json::error_handler_t::replace);
  return fmt::format("{} {}\r\n\r\n{}", kLengthHeader, body.size(), body);
}

bool MessageReader::read_from(int descriptor) {
  std::array<char, 65536> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
  if (count > 0) unread_.append(buffer.data(), static_cast<size_t>(count));
  return count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
}

std::optional<Json> MessageReader::take() {
  const size_t end = unread_.find("\r\n\r\n");
  if (end == std::string::npos) {
    if (unread_.size() <= kLongestHeader) return std::nullopt;
    unread_.erase(0, unread_.size() - (kLongestHeader / 2));
    throw Error("it has no header.");
  }
  // What remains of a damaged message may stand before the header.
  const size_t header = unread_.rfind(kLengthHeader, end);
  std::optional<uint64_t> length;
  if (header != std::string::npos) {
    const size_t start = header + kLengthHeader.size();
    length = parse_unsigned(
        trim(std::string_view(unread_).substr(start, unread_.find('\r', start) - start)));
  }
  const size_t body = end + 4;
  if (!length || *length > kLongestMessage) {
    unread_.erase(0, body);
    throw Error("it has no valid Content-Length.");
  }
  if (unread_.size() - body < *length) return std::nullopt;
  const std::string text = unread_.substr(body, *length);
  unread_.erase(0, body + *length);
  return parse_message(text);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno == ENOTSOCK) count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EAGAIN) {
      pollfd writable{descriptor, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (count < 0 && errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  }
  return true;
}

Json event(std::string_view name, Json body) {
  return {{"type", "event"}, {"event", name}, {"body", std::move(body)}};
}

Json output_event(std::string_view category, std::string_view text) {
  return event("output", {{"category", category}, {"output", text}});
}

Json response(const Json& request, Json body) {
  Json answer = answer_to(request, true);
  if (!body.is_null()) answer["body"] = std::move(body);
  return answer;
}

Json failure(const Json& request, std::string_view why) {
  Json answer = answer_to(request, false);
  answer["message"] = printable_lines(why);
  answer["body"] = Json::object();
  return answer;
}

}  // namespace pyext::dap
