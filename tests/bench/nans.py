"""What break-on-nan costs, beside the same steps without it and with torch's anomaly mode."""

import json
import re

from tests.e2e.harness.matrix import program

STEPS = """import json, statistics, sys, time, torch
torch.set_num_threads(1)
def transformer(width, tokens):
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2)
    optimizer, x = torch.optim.AdamW(model.parameters()), torch.randn(4, tokens, width)
    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    return step
def additions(x=torch.ones(4)):
    for _ in range(1000):
        x + x
def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start
works = {
    "1,000 additions of 4 floats": additions,
    "a training step, width 32": transformer(32, 8),
    "a training step, width 512": transformer(512, 128),
}
torch.autograd.set_detect_anomaly(sys.argv[2] == "anomaly")
runs = int(sys.argv[1])
medians = {n: statistics.median([seconds(w) for _ in range(runs + 1)][1:]) for n, w in works.items()}
print("seconds", json.dumps(medians))
"""


def run(lab, runs):
    (lab.folder / "steps.py").write_text(STEPS)

    def seconds(mode, *commands):
        argv = [program("torch-2.14"), "steps.py", str(runs), mode]
        output = lab.debug("gdb", [*commands, "run"], argv=argv, launcher=True)[-1]
        return json.loads(re.search(r"seconds (.*)", output)[1])

    plain = seconds("plain")
    others = {"break-on-nan": seconds("plain", "break-on-nan"), "anomaly mode": seconds("anomaly")}
    print("\nCPU time under gdb, with one thread")
    for work, base in plain.items():
        print(f"  {work:<30}{base * 1000:7.1f} ms")
        for name, each in others.items():
            print(
                f"    {name:<28}{each[work] * 1000:7.1f} ms, {each[work] / base:.2f} times as long"
            )
