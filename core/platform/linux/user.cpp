#include "platform/linux/user.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "platform/linux/procfs.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext {
namespace {

// setfsuid() and setfsgid() refuse this id, and return the current one.
constexpr uint32_t kOnlyAsk = UINT32_MAX;

class Capabilities {
 public:
  Capabilities() { ::syscall(SYS_capget, &header_, words_.data()); }

  uint64_t effective() const { return words_[0].effective | (uint64_t{words_[1].effective} << 32); }

  bool set_effective(uint64_t set) {
    words_[0].effective = static_cast<uint32_t>(set);
    words_[1].effective = static_cast<uint32_t>(set >> 32);
    return ::syscall(SYS_capset, &header_, words_.data()) == 0;
  }

 private:
  __user_cap_header_struct header_{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> words_{};
};

User current_user() {
  User user{static_cast<uint32_t>(::setfsuid(kOnlyAsk)),
            static_cast<uint32_t>(::setfsgid(kOnlyAsk)),
            std::vector<uint32_t>(static_cast<size_t>(std::max(::getgroups(0, nullptr), 0))),
            Capabilities().effective()};
  const int count = ::getgroups(static_cast<int>(user.groups.size()), user.groups.data());
  user.groups.resize(static_cast<size_t>(std::max(count, 0)));
  std::ranges::sort(user.groups);
  return user;
}

// Does as much as the kernel allows. The ids come first, as changing them takes capabilities.
void become(const User& user) {
  // The C library's setgroups() would change every thread of the process.
  ::syscall(SYS_setgroups, user.groups.size(), user.groups.data());
  ::setfsgid(user.gid);
  ::setfsuid(user.uid);
  Capabilities().set_effective(user.capabilities);
}

// The numbers on one line of /proc/PID/status.
std::vector<uint64_t> numbers_after(std::string_view status, std::string_view label,
                                    int base = 10) {
  const size_t at = status.find(label);
  if (at == std::string_view::npos) return {};
  std::string_view line = status.substr(at + label.size());
  line = line.substr(0, line.find('\n'));
  std::vector<uint64_t> numbers;
  while (const auto number = parse_unsigned(take_word(line), base)) numbers.push_back(*number);
  return numbers;
}

bool shares_user_namespace(int tid) {
  std::error_code ignored;
  return std::filesystem::read_symlink(procfs::thread_file(tid, tid, "ns/user"), ignored) ==
         std::filesystem::read_symlink("/proc/self/ns/user", ignored);
}

}  // namespace

std::optional<User> user_of_thread(int tid) {
  // The ids are listed as real, effective, saved, and the one for files.
  constexpr size_t kForFiles = 3;
  const std::string status = read_file(procfs::thread_file(tid, tid, "status")).value_or("");
  const auto uids = numbers_after(status, "\nUid:");
  const auto gids = numbers_after(status, "\nGid:");
  if (uids.size() <= kForFiles || gids.size() <= kForFiles) return std::nullopt;
  User user{static_cast<uint32_t>(uids[kForFiles]), static_cast<uint32_t>(gids[kForFiles]), {}, 0};
  for (const uint64_t group : numbers_after(status, "\nGroups:"))
    user.groups.push_back(static_cast<uint32_t>(group));
  std::ranges::sort(user.groups);
  // Any user can have all capabilities in a user namespace of their own. Those do not count here.
  const auto capabilities = numbers_after(status, "\nCapEff:", 16);
  if (!capabilities.empty() && shares_user_namespace(tid)) user.capabilities = capabilities[0];
  return user;
}

User user_with_id(uint32_t uid, std::optional<uint32_t> gid) {
  User own = current_user();
  if (uid == own.uid) return own;
  User user{uid, gid.value_or(User::kNobody), {}, uid == 0 ? UINT64_MAX : 0};
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(size_t{16} << 10);
  ::getpwuid_r(uid, &entry, strings.data(), strings.size(), &found);
  if (!found) return user;
  user.gid = gid.value_or(entry.pw_gid);
  int count = NGROUPS_MAX;
  std::vector<uint32_t> groups(NGROUPS_MAX);
  if (::getgrouplist(entry.pw_name, user.gid, groups.data(), &count) > 0)
    user.groups.assign(groups.begin(), groups.begin() + count);
  std::ranges::sort(user.groups);
  return user;
}

bool has_fewer_rights(const User& user) {
  const User own = current_user();
  if ((own.capabilities & ~user.capabilities) != 0) return true;
  if ((user.capabilities & (uint64_t{1} << CAP_DAC_OVERRIDE)) != 0) return false;
  return own.uid != user.uid || own.gid != user.gid || own.groups != user.groups;
}

ActingAs::ActingAs(const std::optional<User>& user) {
  if (!user || !has_fewer_rights(*user)) return;
  const User& own = before_.emplace(current_user());
  // The kernel resets these two whenever the id for files changes.
  was_dumpable_ = ::prctl(PR_GET_DUMPABLE);
  ::prctl(PR_GET_PDEATHSIG, &parent_death_signal_);

  User wanted = *user;
  wanted.capabilities &= own.capabilities;
  become(wanted);
  const User now = current_user();
  // An ordinary user cannot drop a group, and has nothing to hide from their own processes.
  succeeded_ = now == wanted || (own.uid == wanted.uid && now.capabilities == wanted.capabilities);
}

ActingAs::~ActingAs() {
  if (!before_) return;
  Capabilities().set_effective(before_->capabilities);
  become(*before_);
  if (was_dumpable_ == 1) ::prctl(PR_SET_DUMPABLE, 1);
  if (parent_death_signal_ != 0) ::prctl(PR_SET_PDEATHSIG, parent_death_signal_);
}

}  // namespace pyext
