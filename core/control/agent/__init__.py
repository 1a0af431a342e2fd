"""pyext's agent, which runs inside the debugged program, on every supported Python.

It is an ordinary package, and tests/e2e/test_agent.py imports it as one. In a debugged program,
bootstrap.py fetches loader.py, which runs the other modules without the import system.
"""
