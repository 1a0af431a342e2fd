#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <filesystem>

#include "inspect/target/target_files.h"

namespace pyext {
namespace {

// On btrfs and overlayfs, the maps in /proc give a file another device than stat() does. Mapping
// the file here shows which.
uint64_t device_in_maps(const File& file) {
  void* const start = ::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) return 0;
  const auto mappings = parse_proc_maps(read_file("/proc/self/maps").value_or(""));
  ::munmap(start, 1);
  const auto found = std::ranges::find_if(mappings, [&](const Mapping& mapping) {
    return mapping.range.contains(std::bit_cast<Address>(start));
  });
  return found == mappings.end() ? 0 : found->device;
}

class ProcessFiles final : public TargetFiles {
 public:
  // The folders stay valid even if the process exits before its files are read.
  explicit ProcessFiles(int tid)
      : tid_(tid),
        first_user_(user_of_thread(tid).value_or(User())),
        root_(open_folder(proc_file("root"))),
        working_folder_(open_folder(proc_file("cwd"))),
        root_path_(link("root")) {}

 protected:
  // The process runs on, and may drop rights or gain them after it has named a file.
  std::vector<User> users() override {
    const auto now = user_of_thread(tid_);
    if (!now || *now == first_user_) return {first_user_};
    return {*now, first_user_};
  }

  std::vector<Place> places(const std::string& path) override {
    if (!path.starts_with('/'))
      return {{root_.get(), working_folder_.get(), path, proc_file("cwd/" + path)}};
    const auto in_root = [&](const std::string& inner) {
      return Place{root_.get(), root_.get(), inner, proc_file("root" + inner)};
    };
    const std::string plain(without_deleted_mark(path));
    std::vector<Place> places{in_root(plain)};
    // After chroot(), the kernel names the process's files as pyext sees them.
    if (!root_path_.empty() && plain.starts_with(root_path_ + "/"))
      places.push_back(in_root(plain.substr(root_path_.size())));
    return places;
  }

  std::vector<File> open_loaded(const Module& module) override {
    const std::string plain(without_deleted_mark(module.path));
    std::optional<File> file;
    if (plain == module.path) {
      file = open_if_mapped(proc_file("root" + plain), module.first);
      if (!file) file = open_if_mapped(plain, module.first);
    } else if (link("exe") == module.path) {
      file = File::try_open(proc_file("exe"));
    }
    // A file that was deleted or hidden by a mount lives on while it is mapped. Only root may open
    // it through map_files.
    if (const AddressRange range = module.first.range; !file) {
      file = File::try_open(
          proc_file(fmt::format("map_files/{:x}-{:x}", range.start.value(), range.end.value())));
    }
    std::vector<File> files;
    if (file) files.push_back(std::move(*file));
    return files;
  }

  bool is_out_of_sight(const std::string& path) override {
    std::error_code ignored;
    return path.starts_with('/') && std::filesystem::is_regular_file(path, ignored);
  }

 private:
  static std::optional<File> open_if_mapped(const std::string& path, const Mapping& mapped) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || status.st_ino != mapped.inode) return std::nullopt;
    auto file = File::try_open(path);
    if (!file || file->id().inode != mapped.inode) return std::nullopt;
    const bool same = file->id().device == mapped.device || device_in_maps(*file) == mapped.device;
    return same ? std::move(file) : std::nullopt;
  }

  std::string proc_file(std::string_view name) const {
    return fmt::format("/proc/{}/{}", tid_, name);
  }

  std::string link(std::string_view name) const {
    std::error_code ignored;
    return std::filesystem::read_symlink(proc_file(name), ignored);
  }

  int tid_;
  User first_user_;
  Descriptor root_;
  Descriptor working_folder_;
  std::string root_path_;
};

}  // namespace

std::unique_ptr<TargetFiles> files_of_process(int tid) {
  return std::make_unique<ProcessFiles>(tid);
}

}  // namespace pyext
