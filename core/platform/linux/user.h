#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

namespace pyext {

// The credentials by which the kernel decides who may open a file. The default is "nobody".
struct User {
  static constexpr uint32_t kNobody = 65534;

  uint32_t uid = kNobody;
  uint32_t gid = kNobody;
  std::vector<uint32_t> groups;  // supplementary, in rising order
  uint64_t capabilities = 0;

  bool operator==(const User&) const = default;
  std::strong_ordering operator<=>(const User&) const = default;
};

// The credentials of a thread on this machine; nothing if it is gone.
std::optional<User> user_of_thread(int tid);

// The credentials that this user has after logging in. `gid` is the user's group, if it is known.
User user_with_id(uint32_t uid, std::optional<uint32_t> gid = std::nullopt);

// Whether acting as `user` would take any right from the calling thread.
bool has_fewer_rights(const User& user);

// While one lives, the calling thread opens files with the rights of `user`. Other threads, such as
// a debugger's, keep their own.
//
//   const ActingAs acting(user);
//   if (acting.succeeded()) ::open(...);  // the kernel checks this as it would for `user`
class ActingAs {
 public:
  // With no user, nothing changes.
  explicit ActingAs(const std::optional<User>& user);
  ~ActingAs();
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;

  // False if the thread may not take another user's identity, which needs CAP_SETUID and
  // CAP_SETGID.
  bool succeeded() const { return succeeded_; }

 private:
  std::optional<User> before_;
  int was_dumpable_ = 0;
  int parent_death_signal_ = 0;
  bool succeeded_ = true;
};

}  // namespace pyext
