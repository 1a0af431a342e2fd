#include "platform/elf/notes.h"

#include <elf.h>

namespace pyext {

std::vector<Note> parse_notes(Bytes segment) {
  std::vector<Note> notes;
  Cursor cursor(segment, "a note");
  while (cursor.remaining() >= sizeof(Elf64_Nhdr)) {
    const auto header = cursor.read<Elf64_Nhdr>();
    if (header.n_namesz > cursor.remaining()) break;
    const std::string_view owner = text_of(cursor.take(header.n_namesz));
    cursor.align(4);
    if (header.n_descsz > cursor.remaining()) break;
    notes.push_back(
        {owner.substr(0, owner.find('\0')), header.n_type, cursor.take(header.n_descsz)});
    cursor.align(4);
  }
  return notes;
}

}  // namespace pyext
