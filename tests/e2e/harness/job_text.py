"""Reads the text that pyext prints for a job."""

import re


def summary_of(text):
    """The heading that counts the processes, and the lines below it."""
    (summary,) = re.findall(r"^[\d,]+ process(?:es)? with .*(?:\n  .*)*", text, re.MULTILINE)
    return summary.splitlines()
