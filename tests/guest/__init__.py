"""Tests that need another kernel or processor. tests/e2e/test_guests.py runs them in qemu.

They change settings of the whole system, so they refuse to run anywhere else.
"""
