// A made-up library, for the pack that docs/packs.md describes.

namespace widgets {

namespace detail {

[[gnu::noinline]] int dispatch(int (*handler)()) {
  return handler() + 1;
}

[[gnu::noinline]] int pump(int (*handler)()) {
  return dispatch(handler) + 1;
}

}  // namespace detail

[[gnu::noinline]] int draw(volatile int* window) {
  *window = 1;
  return 1;
}

}  // namespace widgets

extern "C" {

int widgets_open = 0;
void* widgets_parked = nullptr;

int widgets_run(int (*handler)()) {
  return widgets::detail::pump(handler) + 1;
}

int widgets_draw(int* window) {
  return widgets::draw(window) + 1;
}
}
