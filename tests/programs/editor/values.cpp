// Native values for an editor to open. It prints some of them after its stop.

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

struct _object;  // NOLINT(bugprone-reserved-identifier): Python's name for PyObject

struct Base {
  virtual ~Base() = default;
  int inherited = 1;
};

struct Shape : Base {
  double width = 2.5;
  unsigned flags : 3 = 5;
  union {
    int whole = 6;
    float part;
  };
  Shape* next = nullptr;
};

namespace {

int calls = 0;

// The bytes of a T, as before its constructor has run. Each word points to the first.
template <class T>
T& unconstructed(std::vector<void*>& room) {
  room.assign(16, nullptr);
  for (void*& word : room) word = static_cast<void*>(room.data());
  room[1] = static_cast<void*>(room.data() + (size_t{1} << 36));
  return *reinterpret_cast<T*>(room.data());
}

}  // namespace

int counted(int number) {
  ++calls;  // line: called
  return number + 1;
}

int crashes() {
  return *static_cast<volatile int*>(nullptr);
}

extern "C" void look(int size, [[maybe_unused]] _object* object) {
  std::vector<int> numbers(static_cast<size_t>(size));
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<Shape> shapes(2);
  Shape shape;
  shape.next = &shapes[1];
  const Base* base = &shape;
  int& first = numbers[0];
  int* last = &numbers.back();
  static int grid[300][1000];
  grid[299][999] = 8;
  char word[8] = "hi\x1b";
  [[maybe_unused]] std::string text = "some text that is long";
  std::map<std::string, int> ages{{"ann", 30}, {"bob", 40}};
  std::list<int> chain(numbers.begin(), numbers.begin() + 300);
  int* wild = reinterpret_cast<int*>(16);
  std::vector<void*> room;
  auto& raw_vector = unconstructed<std::vector<int>>(room);
  auto& raw_text = *reinterpret_cast<std::string*>(room.data());
  auto& raw_map = *reinterpret_cast<decltype(ages)*>(room.data());
  auto& raw_list = *reinterpret_cast<std::list<int>*>(&room[2]);
  int depth = 1;  // line: outer
  {
    int ended = 0;
    (void)ended;
  }
  {
    int depth = 2;
    if (size == 301) crashes();
    std::fflush(stdout);  // line: stop
    std::printf("%d %d %u %g %d %d\n", depth, numbers[2], shape.flags, shapes[1].width, first,
                calls);
  }
  int later = 3;
  std::printf("%d %d\n", depth, later);
  std::fflush(stdout);
}
