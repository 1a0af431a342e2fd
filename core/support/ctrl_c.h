#pragma once

namespace pyext {

// Takes SIGINT, SIGTERM and SIGHUP from the program that hosts pyext, or gives them back. Either
// forgets what was caught.
void catch_ctrl_c(bool on);
// Whether any of the three has come.
bool caught_ctrl_c();
// SIGTERM or SIGHUP, if one has come, which the caller then has to raise again. Otherwise 0.
int caught_termination();

// While this is on, the first SIGTERM acts as Ctrl-C. It is raised again when this is turned off.
void defer_sigterm(bool on);
bool sigterm_waits();

}  // namespace pyext
