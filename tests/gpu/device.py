"""Asks NVIDIA's driver for the first GPU. As a program, prints its architecture, such as sm_90."""

import ctypes
import sys

MAJOR, MINOR = 75, 76  # of CUdevice_attribute, the compute capability


def architecture():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"NVIDIA's driver is not installed or not visible here ({error})")

    def call(function, *arguments):
        status, name = getattr(driver, function)(*arguments), ctypes.c_char_p()
        if status:
            driver.cuGetErrorName(status, ctypes.byref(name))
            sys.exit(f"the driver's {function} returned {name.value.decode() if name else status}")

    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetAttribute", ctypes.byref(major), MAJOR, device)
    call("cuDeviceGetAttribute", ctypes.byref(minor), MINOR, device)
    return f"sm_{major.value}{minor.value}"


if __name__ == "__main__":
    print(architecture())
