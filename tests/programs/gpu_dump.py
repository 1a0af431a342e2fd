"""Writes a small GPU core dump, laid out as cudacoredump.h says, for machines with no GPU.

One thread of launches.cu's kernel `fill` stands in `store`. As on a real GPU, it has run on past the
instruction that faulted, so its pc is on a later line than its error pc.
"""

import struct

CODE, ARRAY = 0x7FF000100000, 0x7FF000900000
BLOCK, THREAD = (2, 1, 0), (5, 3, 0)
STORE, FILL = "_Z5storePfif", "_Z4fillPff"
CONTEXT, MODULE, GRID = 0x1000, 0x2000, 1
SECTION, SYMBOL = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ")
EXCEPTIONS = {"address": 14, "assert": 12, None: 0}
KINDS = {"global": 2, "regs": 5, "relfimg": 7, "bt": 8, "devtbl": 9, "ctxtbl": 10, "smtbl": 11}
KINDS.update(gridtbl=12, ctatbl=13, wptbl=14, lntbl=15, modtbl=16, pred=17, param=18)


def relocate(cubin, kernel):
    """The cubin as a driver would have loaded it, each function's address and size, and the address
    of the kernel's call of `store`."""
    image = bytearray(cubin)
    (table,), (count, names) = (
        struct.unpack_from("<Q", image, 40),
        struct.unpack_from("<HH", image, 60),
    )
    sections = [list(SECTION.unpack_from(image, table + i * SECTION.size)) for i in range(count)]
    titles = [
        image[sections[names][4] + each[0] :].partition(b"\0")[0].decode() for each in sections
    ]
    functions, sizes = {}, {}
    for index, (title, section) in enumerate(zip(titles, sections)):
        if title.startswith(".text."):
            section[3] = functions[title[6:]] = CODE + 0x10000 * len(functions)
            sizes[title[6:]] = section[5]
            SECTION.pack_into(image, table + index * SECTION.size, *section)
    values = []
    _, _, _, _, start, size, *_ = sections[titles.index(".symtab")]
    for at in range(start, start + size, SYMBOL.size):
        symbol = list(SYMBOL.unpack_from(image, at))
        symbol[4] += sections[symbol[3]][3] if symbol[3] < count else 0
        SYMBOL.pack_into(image, at, *symbol)
        values.append(symbol[4])
    call = None
    for _, kind, _, _, start, size, _, target, _, step in sections:
        for at in range(start, start + size, step) if kind in (4, 9) else ():
            offset, way, symbol = struct.unpack_from("<QII", image, at)
            if titles[target] == f".text.{kernel}" and values[symbol] == functions.get(STORE):
                call = sections[target][3] + offset
            form = {1: "<I", 2: "<Q", 3: "<I", 4: "<Q"}.get(way)
            if form and "debug" in titles[target]:
                place = sections[target][4] + offset
                (addend,) = struct.unpack_from(
                    *(("<Q", image, at + 16) if kind == 4 else (form, image, place))
                )
                struct.pack_into(
                    form, image, place, (values[symbol] + addend) % 256 ** struct.calcsize(form)
                )
    return bytes(image), functions, sizes, call


def dump_of(cubin, array=b"", *, kernel=FILL, exception="address", recorded_by="warp"):
    """`recorded_by` says where the fault is recorded:

    warp: in the thread and its warp.  sm-pc: the same, but only the SM has the error pc.
    sm: only in the SM, as all threads have exited.  both: in a warp, and in a second such SM.
    """
    image, functions, sizes, call = relocate(cubin, kernel)
    # Optimised code has `store` at the end of the kernel, and there the thread has returned from it.
    name = STORE if call else kernel
    kernel, inner = functions[kernel], functions[name]
    end = inner + sizes[name] - 16
    error_pc, pc = (inner + 0x100, end) if call else (end, inner + 0x20)
    depth = 1 if call else 0
    code = EXCEPTIONS[exception]
    has_error_pc = exception == "address"
    sms = [
        struct.pack("<4IQ", index, 0, code, has_error_pc, error_pc)
        for index in range(2 if recorded_by == "both" else 1)
    ]
    warp_pc = error_pc if has_error_pc and recorded_by != "sm-pc" else 0
    strings = b"\0Test GPU\0GA100\0sm_80\0"
    device = struct.pack("<3Q12I16x", 1, 10, 16, 0, 1, 0, len(sms), 64, 32, 255, 8, 8, 0, 16, 0)
    launch = struct.pack("<7Q", GRID, CONTEXT, kernel, kernel, MODULE, 0, 0x160)
    launch += struct.pack("<12I", 2, 1, 2, 32, 7, 3, 2, 64, 4, 1, 0, 0)
    # Each with the table whose only row it belongs to.
    parts = [
        ("devtbl", None, device),
        ("ctxtbl", "devtbl", struct.pack("<4Q2I", CONTEXT, 1 << 40, 2 << 40, 0, 0, 0)),
        ("modtbl", "ctxtbl", struct.pack("<Q", MODULE)),
        ("relfimg", "modtbl", image),
        ("gridtbl", "devtbl", launch),
        ("param", "gridtbl", struct.pack("<Qf", ARRAY, 2.0)),
        ("smtbl", "devtbl", b"".join(sms)),
    ]
    if recorded_by != "sm":
        parts += [
            ("ctatbl", "smtbl", struct.pack("<Q4I", GRID, *BLOCK, 0)),
            ("wptbl", "ctatbl", struct.pack("<Q6I", warp_pc, 0, 1, 1, 0, bool(warp_pc), 0)),
            ("lntbl", "wptbl", struct.pack("<2Q8I", pc, pc - inner, 0, *THREAD, code, depth, 0, 0)),
            ("regs", "lntbl", bytes(4 * 255)),
            ("pred", "lntbl", bytes(4 * 8)),
        ]
        if call:
            parts.append(("bt", "lntbl", struct.pack("<2Q2I", call + 16 - kernel, call + 16, 0, 0)))
    if array:
        parts.append(("global", None, array))
    titles = ["", ".shstrtab", ".strtab", *(f".cudbg.{name}" for name, _, _ in parts)]
    names = "\0".join(titles).encode() + b"\0"
    body, headers = bytearray(64), []

    def add(kind, content, link=0, address=0, row=0):
        title = sum(len(each) + 1 for each in titles[: len(headers)])
        headers.append(
            SECTION.pack(title, kind, 0, address, len(body), len(content), link, 0, 8, row)
        )
        body.extend(content + bytes(-len(content) % 8))

    add(0, b""), add(3, names), add(3, strings)
    for name, parent, content in parts:
        link = titles.index(f".cudbg.{parent}") if parent else 0
        row = len(content) if name.endswith(("tbl", "bt")) else 0
        row = len(sms[0]) if name == "smtbl" else row
        add(0x80000000 + KINDS[name], content, link, ARRAY if name == "global" else 0, row)
    facts = struct.pack("<HHI3QI6H", 4, 190, 1, 0, 0, len(body), 0, 64, 0, 0, 64, len(headers), 1)
    body[:64] = b"\x7fELF\2\1\1\x33\7" + bytes(7) + facts
    return bytes(body) + b"".join(headers)
