#include "inspect/target/file_search.h"

#include "inspect/target/target_files.h"
#include "support/text.h"

namespace pyext {
namespace {

class SearchedFiles final : public TargetFiles {
 public:
  // The user chose the sysroot and the folder, so the way to them needs no rights of the target.
  SearchedFiles(FileSearch search, FileRights rights, const std::string& folder)
      : search_(std::move(search)),
        rights_(std::move(rights)),
        folder_path_(folder),
        root_(open_folder("/")),
        sysroot_(open_folder(search_.sysroot)),
        folder_(open_folder(folder)),
        moved_(search_.folders) {}

 protected:
  MovedFiles* moved_files() override { return search_.folders.empty() ? nullptr : &moved_; }

  std::vector<User> users() override {
    std::vector<User> users;
    if (rights_.author) users.push_back(*rights_.author);
    if (rights_.process && rights_.process != rights_.author) users.push_back(*rights_.process);
    return users;
  }

  std::vector<Place> places(const std::string& path) override {
    if (!path.starts_with('/'))
      return {{root_.get(), folder_.get(), path, folder_path_ + "/" + path}};
    const std::string plain(without_deleted_mark(path));
    std::vector<Place> places;
    if (sysroot_) places.push_back({root_.get(), sysroot_.get(), plain, search_.sysroot + plain});
    places.push_back({root_.get(), root_.get(), plain, plain});
    // A debugger knows libz.so.1, and the target has mapped libz.so.1.3.1.
    for (const std::string& file : search_.known) {
      const std::string_view name = base_name(file);
      const bool versioned = contains(name, ".so") && base_name(plain).starts_with(name);
      if (!versioned && base_name(plain) != name) continue;
      if (!file.starts_with('/') && !own_folder_) own_folder_ = open_folder(".");
      places.push_back(
          {root_.get(), (file.starts_with('/') ? root_ : own_folder_).get(), file, file});
    }
    return places;
  }

  // The kernel lists the files that a process has mapped, by paths that have no symbolic link.
  // Only the author of the core could have changed that list.
  std::vector<File> open_loaded(const Module& module) override {
    std::vector<File> files;
    if (!rights_.author || users().size() == 1) return files;
    for (Place& place : places(module.path)) {
      place.follows_links = false;
      if (auto file = open_as({&*rights_.author, 1}, place).file) files.push_back(std::move(*file));
    }
    return files;
  }

 private:
  FileSearch search_;
  FileRights rights_;
  std::string folder_path_;
  Descriptor root_;
  Descriptor sysroot_;
  Descriptor folder_;
  Descriptor own_folder_;
  MovedFiles moved_;
};

}  // namespace

std::unique_ptr<TargetFiles> files_by_search(FileSearch search, FileRights rights,
                                             const std::string& folder) {
  return std::make_unique<SearchedFiles>(std::move(search), std::move(rights), folder);
}

}  // namespace pyext
