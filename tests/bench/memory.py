"""`py-memory` beside the target's own `gc.collect()`, on up to 10 million objects."""

import json

from tests.e2e.harness.lab import script
from tests.e2e.harness.matrix import PYEXT

from .measure import measure

FORMS = ["records", "rows", "lists", "linked", "shuffled"]
SMALL, LARGE = 2_500_000, 10_000_000


def cost(lab, form, count, runs):
    """pyext's processor time, its peak memory, and the processor time of a collection."""
    with lab.running(script("3.13", "many_objects.py", form, str(count)), finishes=False) as child:
        command = [PYEXT, "dump", str(child.pid), "-x", "py-memory --json"]
        timing = measure({form: command}, runs)[form]
    report = json.loads(timing.output)
    assert count <= report["object_count"] <= count + 100_000
    assert report["holders"][0]["path"] == "data"
    return timing.cpu_median, timing.megabytes * 1.048576, lab.truth()["seconds"]


def run(lab, runs):
    print(f"\npy-memory on {LARGE:,} objects, in processor time")
    results = []
    for form in FORMS:
        small, _, _ = cost(lab, form, SMALL, runs)
        seconds, megabytes, collection = cost(lab, form, LARGE, runs)
        ratio, growth = seconds / collection, (seconds / LARGE) / (small / SMALL)
        print(
            f"  {form:<10}{seconds:5.2f} s, {megabytes:.0f} MB; gc.collect() {collection:.2f} s, "
            f"ratio {ratio:.1f}; an object costs {growth:.2f} of what it does among {SMALL:,}"
        )
        results.append(ratio <= 5 and megabytes <= 500 and growth <= 1.5)
    assert all(results)
