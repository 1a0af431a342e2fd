#include "support/encodings.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <memory>

#include "support/error.h"

namespace pyext {
namespace {

using Converter = std::shared_ptr<void>;

Converter converter_from(const std::string& encoding) {
  iconv_t opened = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) throw Error("this system cannot read {}", encoding);
  return {opened, ::iconv_close};
}

// Takes all whole characters from `input`.
std::string convert(const Converter& converter, std::string& input, std::string_view encoding) {
  constexpr size_t kMostBytesForOne = 4;
  std::string output(input.size() * kMostBytesForOne, '\0');
  char* from = input.data();
  char* to = output.data();
  size_t unread = input.size();
  size_t room = output.size();
  if (::iconv(converter.get(), &from, &unread, &to, &room) == SIZE_MAX && errno != EINVAL)
    throw Error("it is not valid {}", encoding);
  input.erase(0, input.size() - unread);
  output.resize(output.size() - room);
  return output;
}

}  // namespace

std::string as_utf8(std::string text, const std::string& encoding) {
  return convert(converter_from(encoding), text, encoding);
}

ReadBlock as_utf8(ReadBlock stream) {
  using namespace std::string_view_literals;
  const std::string start = peek(stream, 4);
  const char* encoding = nullptr;
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) encoding = "UTF-16";
  if (start.starts_with("\xff\xfe\0\0"sv) || start.starts_with("\0\0\xfe\xff"sv))
    encoding = "UTF-32";
  if (!encoding) return stream;

  return [converter = converter_from(encoding), stream = std::move(stream), encoding,
          input = std::string(), output = std::string()]() mutable {
    for (std::string_view block = stream(); !block.empty(); block = stream()) {
      input += block;  // A block may end inside a character.
      output = convert(converter, input, encoding);
      if (!output.empty()) return std::string_view(output);
    }
    return std::string_view();
  };
}

}  // namespace pyext
