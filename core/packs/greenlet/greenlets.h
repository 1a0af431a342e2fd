#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/types.h"

// Reads the private state of greenlet 3. All of these throw ReadError.
namespace pyext::greenlet {

// A greenlet that has started and not ended.
struct Greenlet {
  cpython::Object object;
  bool is_main = false;
  Address in_stack;           // a place in the native stack of its thread
  cpython::Object top_frame;  // null while it runs
  // The part of the native stack that another greenlet has overwritten, and where its copy is.
  AddressRange saved;
  Address copy;
};

// Nothing if it has not started, or has ended.
std::optional<Greenlet> read_greenlet(const cpython::Python& python, cpython::Object object);

// "main", the name that gevent has given it, or that of its class. Empty for a plain greenlet.
std::string name_of(cpython::Types& types, const Greenlet& greenlet);

// Adds the frames of a suspended greenlet, innermost first.
void read_frames(const cpython::Python& python, cpython::FrameReader& reader,
                 const Greenlet& greenlet, std::vector<cpython::Frame>& frames);

}  // namespace pyext::greenlet
