from posix.unistd cimport getpid, getppid


def each(callback):
    cdef int number = getpid()  # first
    result = callback(number)  # call
    getppid()  # last
    return result
