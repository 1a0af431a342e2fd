#include "platform/linux/cgroups.h"

#include <unistd.h>

#include <algorithm>

#include "platform/linux/procfs.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext {
namespace {

bool lists_controller(std::string_view controllers, std::string_view controller) {
  return std::ranges::count(split(controllers, ','), controller) > 0;
}

std::string cgroup_list(int pid) {
  return read_file(procfs::thread_file(pid, pid, "cgroup")).value_or("");
}

// Each line is "ID:CONTROLLERS:NAME".
std::optional<CgroupMembership> find_membership(std::string_view list,
                                                std::string_view controller) {
  for (const std::string_view line : split(list, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    if (controller.empty() ? !fields[1].empty() : !lists_controller(fields[1], controller))
      continue;
    return CgroupMembership{std::string(line.substr(fields[0].size() + fields[1].size() + 2)),
                            std::string(controller)};
  }
  return std::nullopt;
}

}  // namespace

std::optional<CgroupMembership> cgroup_membership(int pid, std::string_view controller) {
  return find_membership(cgroup_list(pid), controller);
}

std::vector<CgroupFolder> cgroup_folders(const CgroupMembership& membership) {
  const auto& [name, controller] = membership;
  if (!name.starts_with('/') || name.starts_with("/..")) return {};
  const std::string mounts = read_file("/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    // "ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS"
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !lists_controller(fields.back(), controller))
      continue;
    const std::string_view root = fields[3] == "/" ? "" : fields[3];
    if (!(name + "/").starts_with(std::string(root) + "/")) continue;
    std::vector<CgroupFolder> folders;
    for (std::string_view each = name == "/" ? "" : std::string_view(name);;
         each = each.substr(0, each.rfind('/'))) {
      folders.push_back({std::string(each.empty() ? "/" : each),
                         std::string(fields[4]).append(each.substr(root.size()))});
      if (each.size() <= root.size()) return folders;
    }
  }
  return {};
}

bool is_frozen(int pid) {
  const std::string list = cgroup_list(pid);
  const std::string own_list = cgroup_list(::getpid());
  // Both files also show a freeze of a cgroup further up.
  const auto state = [&](std::string_view controller, const char* file) -> std::string {
    const auto membership = find_membership(list, controller);
    if (!membership || membership == find_membership(own_list, controller)) return "";
    const std::vector<CgroupFolder> folders = cgroup_folders(*membership);
    return folders.empty() ? "" : read_file(folders[0].path + file).value_or("");
  };
  return contains(state("", "/cgroup.events"), "frozen 1") ||
         state("freezer", "/freezer.state").starts_with("FROZEN");
}

}  // namespace pyext
