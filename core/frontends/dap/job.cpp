#include "frontends/dap/job.h"

#include <fcntl.h>
#include <unistd.h>

#include "frontends/dap/protocol.h"
#include "support/file.h"

namespace pyext::dap {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, command, folder, environment, streams, script, module)

std::string Job::packed() const {
  std::string bytes;
  Json::to_msgpack(Json(*this), bytes);
  return bytes;
}

Job Job::unpack(const std::string& path) {
  return Json::from_msgpack(File::open(path).read_all(SIZE_MAX)).get<Job>();
}

void Job::replace_this_process() const {
  for (size_t number = 0; number < streams.size(); ++number) {
    const Descriptor stream(::open(streams.at(number).c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    if (!stream || ::dup2(stream.get(), static_cast<int>(number)) < 0)
      throw Error("cannot open {}: {}", streams.at(number), errno_text(errno));
  }
  if (::chdir(folder.c_str()) == 0)
    ::execve(command.at(0).c_str(), pointers_to(command).data(), pointers_to(environment).data());
  throw Error("cannot run {}: {}", command.at(0), errno_text(errno));
}

Environment own_environment() {
  Environment variables;
  for (char** each = environ; *each; ++each) {
    const std::string_view text = *each;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

}  // namespace pyext::dap
