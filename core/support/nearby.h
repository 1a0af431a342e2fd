#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// The regular files below some folders whose names are `wanted`, shallowest first and each once.
// It gives up after some tens of thousands of entries, and enters no hidden folder, no link, and no
// installed environment.
std::vector<std::string> find_files(const std::vector<std::string>& folders,
                                    const std::function<bool(std::string_view name)>& wanted);

// The top of the checkout that holds a folder; the folder itself if it is in none.
std::string project_folder(const std::string& folder);

// The folder itself or the nearest above it that CMake or Ninja builds in; empty if there is none.
std::string enclosing_build(const std::string& folder);

// "libfoo.so", "libfoo.so.1".
bool is_library_name(std::string_view name);

}  // namespace pyext
