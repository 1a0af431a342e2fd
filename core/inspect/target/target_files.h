#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "inspect/target/file_search.h"
#include "inspect/target/moved_files.h"
#include "platform/elf/cursor.h"
#include "platform/linux/mapping.h"
#include "platform/linux/path_walk.h"

namespace pyext {

// Opens the files that a target names: its sources, libraries and debug files. A target can name
// any path, and pyext may run as root. So a file is opened only if the target could have read it.
class TargetFiles {
 public:
  virtual ~TargetFiles() = default;

  // The files that `path` may mean, best first. One that is refused is listed in notes().
  std::vector<File> open_all(const std::string& path);
  std::optional<File> open(const std::string& path);

  // The file of a module. `loaded_page` is its first page in the target, which the file must match;
  // an empty one cannot be checked. Throws an Error that says why no file fits.
  File open_module(const Module& module, Bytes loaded_page);

  // A source file that is not at `path`, from the folders that the user has given.
  std::optional<File> open_moved(const std::string& path);
  // Those in these folders with this build id.
  std::vector<File> open_moved_debug_files(const std::string& build_id);

  // Whom to act as while a library, such as libdw, opens files for the target. Nothing if the
  // target has all of pyext's rights.
  std::optional<User> user();

  // Why this path was refused, to follow "as"; empty if it was not.
  std::string why_refused(const std::string& path) const;
  // Sentences on the files that were refused so far.
  std::vector<std::string> notes() const;

 protected:
  // A file is opened only if each of them may read it.
  virtual std::vector<User> users() = 0;
  virtual std::vector<Place> places(const std::string& path) = 0;
  // The file of an ELF module, if the target is known to have loaded that very file. It needs no
  // rights of the target, which may have dropped them after it loaded the file.
  virtual std::vector<File> open_loaded(const Module& module) = 0;
  // Null unless the user has given folders to search.
  virtual MovedFiles* moved_files() { return nullptr; }
  // Whether pyext has a file at this path that the target cannot see.
  virtual bool is_out_of_sight(const std::string& /*path*/) { return false; }

 private:
  // Returns why a file was refused; empty if none was.
  std::string open_each(const std::string& path, std::vector<File>& files);
  std::string open_places(const std::vector<Place>& places, std::vector<File>& files);

  std::map<std::string, std::set<std::string>> refused_;  // the paths, by the reason
};

// Those of a process on this machine, seen from its root folder and its working folder.
std::unique_ptr<TargetFiles> files_of_process(int tid);

// Whose rights limit the files of a target that is no process here. By default, pyext's own do.
struct FileRights {
  std::optional<User> process;  // whom the target says that it ran as
  std::optional<User> author;   // who could have made that up: the owner of a core file
};

// Those of a core file or a remote process. A relative path starts at `folder`.
std::unique_ptr<TargetFiles> files_by_search(FileSearch search = {}, FileRights rights = {},
                                             const std::string& folder = ".");

// The owner of a file; "nobody" if it is not there.
User owner_of(const std::string& path);

}  // namespace pyext
