"""Enters and leaves frames in the way that its argument names, over and over.

A function's name is its caller's name plus one more part: main_loop calls main_loop_outer. Once
the bytecode has warmed up, each round starts with a call of getppid(), at which a debugger can stop.
"""

import itertools
import os
import sys
import types

WARM_UP = 100


def main_loop_outer_inner():
    while True:
        yield


def main_loop_outer():
    for _ in main_loop_outer_inner():
        yield


def main_loop(rounds):
    for _ in main_loop_outer():
        next(rounds)


def main_next_first_leaf():
    pass


def main_next_first():
    while True:
        yield main_next_first_leaf()


def main_next_short():
    yield


def main_next(rounds):
    first = main_next_first()
    for _ in rounds:
        next(first)
        for _ in main_next_short():
            pass


@types.coroutine
def main_await_outer_inner_pause():
    yield


async def main_await_outer_inner():
    await main_await_outer_inner_pause()


async def main_await_outer():
    while True:
        await main_await_outer_inner()


def main_await(rounds):
    task = main_await_outer()
    for _ in rounds:
        task.send(None)


async def main_stream_reader_source():
    while True:
        yield


async def main_stream_reader(rounds):
    async for _ in main_stream_reader_source():
        next(rounds)


def main_stream(rounds):
    main_stream_reader(rounds).send(None)


def main_throw_outer_middle_inner():
    while True:
        try:
            yield
        except KeyError:
            continue


def main_throw_outer_middle():
    yield from main_throw_outer_middle_inner()


def main_throw_outer():
    yield from main_throw_outer_middle()


def main_throw(rounds):
    source = main_throw_outer()
    for _ in rounds:
        next(source)
        source.throw(KeyError)


def main_close_source():
    try:
        yield
    finally:
        pass


def main_close(rounds):
    for _ in rounds:
        source = main_close_source()
        next(source)
        source.close()


def main_call_direct_leaf():
    pass


def main_call_direct():
    main_call_direct_leaf()


def main_call_native(_item):
    pass


def main_call_init(_self):
    pass


def main_call(rounds):
    made = type("Made", (), {"__init__": main_call_init})
    for _ in rounds:
        main_call_direct()
        any(map(main_call_native, "a"))
        made()


def main_mixed_near():
    while True:
        yield


def main_mixed_helper_far():
    while True:
        yield


def main_mixed_helper(far):
    next(far)


def main_mixed_loop_leaf():
    pass


def main_mixed_loop():
    while True:
        yield main_mixed_loop_leaf()


def main_mixed(rounds):
    """Each call leaves pointers behind that look right to the next, which has another caller."""
    near, far = main_mixed_near(), main_mixed_helper_far()
    for _ in main_mixed_loop():
        next(near)
        main_mixed_helper(far)
        next(rounds)


def main():
    # No Python code runs between the rounds.
    calls = itertools.chain(
        itertools.repeat(0, WARM_UP),
        map(sys.stdout.write, ["stopped\n"]),
        itertools.islice(iter(sys.stdout.flush, 0), 1),
        iter(os.getppid, None),
    )
    globals()["main_" + sys.argv[1]](calls)


main()
