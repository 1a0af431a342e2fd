#include "platform/linux/open_files.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "platform/linux/procfs.h"
#include "support/text.h"

namespace pyext {
namespace {

std::string descriptor_link(int pid, int descriptor) {
  return procfs::thread_file(pid, pid, fmt::format("fd/{}", descriptor));
}

std::string name_of_file(int pid, int descriptor) {
  std::error_code ignored;
  return std::filesystem::read_symlink(descriptor_link(pid, descriptor), ignored);
}

std::string inode_name(const Mapping& mapping) {
  return fmt::format("{} {}", mapping.device, mapping.inode);
}

// The inode of the other socket; 0 if there is none, or it is in another network namespace.
uint32_t unix_socket_peer(uint32_t inode) {
  struct Request {
    nlmsghdr header;
    unix_diag_req body;
  };
  struct Reply {
    nlmsghdr header;
    unix_diag_msg body;
    nlattr attribute;
    uint32_t peer;
  };
  const Request request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                        {.sdiag_family = AF_UNIX,
                         .udiag_ino = inode,
                         .udiag_show = UDIAG_SHOW_PEER,
                         .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
  Reply reply{};
  const Descriptor kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const bool answered = ::send(kernel.get(), &request, sizeof request, 0) > 0 &&
                        ::recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply;
  const bool is_pair = answered && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                       reply.body.udiag_type == SOCK_STREAM &&
                       reply.attribute.nla_type == UNIX_DIAG_PEER;
  return is_pair ? reply.peer : 0;
}

// /proc/locks has a line such as "1: POSIX ADVISORY WRITE 359 00:13:11691 0 EOF" for each lock. The
// requests that it blocks follow, with "->" after the number.
std::set<std::string> locks_that_block(int pid) {
  const std::string table = read_file("/proc/locks").value_or("");
  std::set<std::string> blocking;
  std::string_view held;
  for (std::string_view line : split(table, '\n')) {
    take_word(line);
    if (!trim(line).starts_with("->")) {
      held = trim(line);
      continue;
    }
    constexpr int kWordsBeforePid = 4;
    for (int i = 0; i < kWordsBeforePid; ++i) take_word(line);
    // The lock of an open file description has no process.
    if (const auto waiter = parse_signed(take_word(line)); waiter == pid || waiter == -1)
      blocking.emplace(held);
  }
  return blocking;
}

// A descriptor's fdinfo has the same lines for its own locks.
bool holds_any(int pid, int descriptor, const std::set<std::string>& locks) {
  const std::string info =
      read_file(procfs::thread_file(pid, pid, fmt::format("fdinfo/{}", descriptor))).value_or("");
  return std::ranges::any_of(locks,
                             [&](const std::string& lock) { return contains(info, lock + '\n'); });
}

}  // namespace

std::optional<FileUse> other_end_of(int pid, int descriptor, bool is_reading) {
  constexpr std::string_view kSocket = "socket:[";
  const FileUse::Way way = is_reading ? FileUse::Way::kWrites : FileUse::Way::kReads;
  const std::string name = name_of_file(pid, descriptor);
  if (name.starts_with("pipe:[")) return FileUse{way, name};
  if (!name.starts_with(kSocket)) return std::nullopt;
  const auto inode = parse_unsigned(name.substr(kSocket.size(), name.size() - kSocket.size() - 1));
  const uint32_t peer = unix_socket_peer(static_cast<uint32_t>(inode.value_or(0)));
  return peer == 0 ? std::nullopt
                   : std::optional(FileUse{way, fmt::format("{}{}]", kSocket, peer)});
}

std::optional<FileUse> lock_on(int pid, int descriptor) {
  FileUse use{FileUse::Way::kLocks, name_of_file(pid, descriptor), locks_that_block(pid)};
  return use.name.empty() || use.locks.empty() ? std::nullopt : std::optional(std::move(use));
}

std::optional<FileUse> OpenFiles::mapped_at(int pid, Address address) {
  for (const Mapping& mapping : mappings(pid)) {
    if (mapping.range.contains(address)) return FileUse{FileUse::Way::kMaps, inode_name(mapping)};
  }
  return std::nullopt;
}

bool OpenFiles::has(int pid, const FileUse& use) {
  if (use.way == FileUse::Way::kMaps)
    return std::ranges::any_of(mappings(pid), [&](const Mapping& each) {
      return each.path.starts_with("/dev/") && inode_name(each) == use.name;
    });
  const auto [first, end] = descriptors(pid).equal_range(use.name);
  return std::any_of(first, end, [&](const auto& each) {
    if (use.way == FileUse::Way::kLocks) return holds_any(pid, each.second, use.locks);
    // The link's own permissions tell how the file was opened.
    struct stat link{};
    return ::lstat(descriptor_link(pid, each.second).c_str(), &link) == 0 &&
           (link.st_mode & (use.way == FileUse::Way::kReads ? S_IRUSR : S_IWUSR)) != 0;
  });
}

const std::multimap<std::string, int>& OpenFiles::descriptors(int pid) {
  const auto [known, is_new] = descriptors_.try_emplace(pid);
  for (const int descriptor : is_new ? procfs::descriptors(pid) : std::vector<int>())
    known->second.emplace(name_of_file(pid, descriptor), descriptor);
  return known->second;
}

const std::vector<Mapping>& OpenFiles::mappings(int pid) {
  const auto [known, is_new] = mappings_.try_emplace(pid);
  if (is_new)
    known->second = parse_proc_maps(read_file(procfs::thread_file(pid, pid, "maps")).value_or(""));
  return known->second;
}

}  // namespace pyext
