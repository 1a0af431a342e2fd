#pragma once

#include <vector>

// The job inherits pyext's descriptors. If pyext kept its copies, the other end of a pipe would not
// see the job close it.
namespace pyext::run {

// Whether two descriptors are open on the same file or pipe.
bool is_same_file(int first, int second);

// Puts /dev/null in the place of each closed standard stream, so that no file of pyext's gets its
// number. The job still finds the stream closed.
void reserve_standard_streams();

// Closes every descriptor that the job has inherited, except standard error. With `keep_streams`,
// standard input and output stay open too.
void close_inherited_descriptors(bool keep_streams);

// Points a standard stream at /dev/null.
void close_stream(int stream);

// For a helper process: closes all descriptors but these.
void close_descriptors_except(const std::vector<int>& kept);

}  // namespace pyext::run
