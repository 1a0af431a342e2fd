#pragma once

namespace pyext {

// Takes SIGINT from the program that hosts pyext, or gives it back. Either forgets a press.
void catch_ctrl_c(bool on);
bool caught_ctrl_c();

// While this is on, the first SIGTERM acts as Ctrl-C. It is raised again when this is turned off.
void defer_sigterm(bool on);

}  // namespace pyext
