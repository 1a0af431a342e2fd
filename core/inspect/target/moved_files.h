#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/linux/path_walk.h"

namespace pyext {

// The files below the folders of `--search`, which are listed at first use.
class MovedFiles {
 public:
  explicit MovedFiles(const std::vector<std::string>& folders);

  // The ELF files with this build id, which is in hexadecimal. A debug file has its library's.
  std::vector<Place> with_build_id(const std::string& id);
  // The files of the same name as `path`.
  std::vector<Place> named_like(const std::string& path);
  // For a file whose content cannot be checked: the one whose path ends most like `path`. Its name
  // alone is enough only at the top of a folder. Nothing if two fit equally well.
  std::optional<Place> best_match(const std::string& path);

 private:
  struct Folder {
    std::string path;
    Descriptor descriptor;
  };

  const std::multimap<std::string, Place>& by_name();

  Descriptor root_;
  std::vector<Folder> folders_;
  std::optional<std::multimap<std::string, Place>> by_name_;
  std::optional<std::multimap<std::string, Place>> by_build_id_;
};

}  // namespace pyext
