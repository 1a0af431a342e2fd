"""What the torch pack adds to pyext's agent: break-on-nan. nans.py has the overview.

These modules run in the target, after it has imported torch. agent/watchers.py loads them.
"""
