#pragma once

// What break-why knows besides the breakpoint: the libraries that were loaded, the sources and
// libraries of the project, and how that project is built and installed.
//
//   Surroundings around(cache, loaded);
//   around.look_for(location);
//   const Origin origin = around.origin_of("ops.cpp");
//   for (const LibraryFile* library : around.loaded_for(origin)) …
//   around.rebuild_command(origin, library->path);

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "inspect/builds/backend.h"
#include "inspect/symbols/location.h"

namespace pyext::diagnose {

struct LoadedFile {
  std::string path;       // on this machine
  bool replaced = false;  // since the process loaded it
};

struct LibraryFile {
  std::string path;
  std::shared_ptr<Binary> binary;
  bool replaced = false;

  // Whether it is a build of the same library or module, perhaps under another name.
  bool is_build_of(const LibraryFile& other) const;
};

// A source file, and the project that it belongs to.
struct Origin {
  std::string path;  // as it was typed, if it was not found
  bool exists = false;
  // What to ask the build for: the same path, a file that includes it, or an ambiguous name as
  // typed.
  std::string compiled;
  std::string checkout;  // the top folder of its repository
  std::optional<builds::Project> project;
  const builds::Backend* backend = nullptr;         // set if `project` is
  const builds::Distribution* installed = nullptr;  // the project's package in the program's Python
  std::vector<std::string> installed_libraries;

  bool has_installed(const std::string& library) const;
};

class Surroundings {
 public:
  Surroundings(BinaryCache& cache, std::vector<LoadedFile> loaded);

  // Searches the folders in which the location may be. The other methods use what it found.
  void look_for(const Location& location);

  const std::vector<LibraryFile>& loaded() const { return loaded_; }
  // Those in the projects, or installed from them, that were not loaded.
  const std::vector<LibraryFile>& others() const { return others_; }
  const std::vector<std::string>& sources() const { return sources_; }

  // For a path, or the end of one.
  Origin origin_of(const std::string& file) const;
  // Whether the source's project has made the library.
  bool owns(const Origin& origin, const LibraryFile& library) const;
  // The loaded libraries that may have been built from the source, the project's own first. Another
  // package's file of the same name does not count.
  std::vector<const LibraryFile*> loaded_for(const Origin& origin) const;

  // What gives the library the source's lines. The library may be "", if none has been built.
  std::string rebuild_command(const Origin& origin, const std::string& library) const;

 private:
  std::vector<std::string> folders_for(const Location& location) const;
  void add_other(std::string path);
  Origin origin_at(const std::string& path) const;
  void find_project(Origin& origin) const;
  std::string file_including(const std::string& header) const;
  std::string build_folder_of(const std::string& library) const;

  BinaryCache& cache_;
  builds::Environment environment_;
  std::vector<LibraryFile> loaded_;
  std::vector<LibraryFile> others_;
  std::vector<std::string> folders_;
  std::vector<std::string> sources_;
  std::set<std::string> builds_;
};

}  // namespace pyext::diagnose
