#pragma once

namespace pyext {

// Whether this process uses so many file descriptors that it should keep none open that it can do
// without: half of what `ulimit -n` allows, or a few thousand.
bool descriptors_are_scarce();

// Throws an Error unless this process can open `count` more files at once.
void require_descriptors(int count);

}  // namespace pyext
