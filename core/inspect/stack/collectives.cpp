#include "inspect/stack/collectives.h"

#include <fmt/format.h>

#include "support/text.h"

namespace pyext {

std::string group_label(const std::string& name, const std::string& description,
                        const RankList& members) {
  constexpr size_t kLongestName = 80;
  std::string text = "group " + shortened(name, kLongestName);
  if (!description.empty() && description != name)
    text += fmt::format(" \"{}\"", shortened(description, kLongestName));
  return members.empty() ? text : fmt::format("{} [{}]", text, members.text());
}

}  // namespace pyext
