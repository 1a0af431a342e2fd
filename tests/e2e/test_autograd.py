"""The autograd engine's state, against what torch then does and says."""

import json
import re
import subprocess

import pytest

from .harness.compile import compile_program, torch_flags
from .harness.debuggers import show
from .harness.lab import pyext, script
from .harness.matrix import NEWER_TORCH, PROGRAMS, SHARE, prefix, wide
from .harness.reports import named

LEAF = "torch::autograd::AccumulateGrad"


def case(name, *arguments, torch="torch-2.14"):
    return script(torch, "backward_cases.py", name, *arguments)


def line_with(text):
    lines = (PROGRAMS / "backward_cases.py").read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if text in line]
    return number


def names(nodes):
    return [node["name"] for node in nodes]


def labels(thread):
    return [frame["node"] for frame in thread["frames"] if frame["node"]]


def identity(node):
    return [node["name"], node["sequence_nr"], node["parameter"]]


def preload_stripped(lab, torch):
    copies, folders = [], [str(prefix(torch) / "lib")]
    for name in ("libc10.so", "libtorch_cpu.so", "libtorch_python.so"):
        (original, *_) = prefix(torch).glob(f"lib/**/{name}")
        copies.append(str(lab.folder / name))
        folders.append(str(original.resolve().parent))
        subprocess.run(["strip", "-o", copies[-1], original], check=True)
    lab.env.update(LD_PRELOAD=" ".join(copies), LD_LIBRARY_PATH=":".join(folders))


def assert_state_predicts(state, ran):
    """`ran` has what torch ran from this stop on."""
    assert [identity(node) for node in state["running"]] == [ran[0]["node"]]
    ((queue,), (graph_task,)) = state["queues"], state["graph_tasks"]
    assert queue["problems"] == graph_task["problems"] == state["notes"] == []
    inputs = [sum(other["next"].count(step["node"]) for other in ran) for step in ran]
    ready = [step for step, lacks in zip(ran[1:], inputs[1:]) if not lacks]
    assert [identity(task) for task in queue["tasks"]] == [step["node"] for step in ready]
    assert [task["gradients"] for task in queue["tasks"]] == [step["gradients"] for step in ready]
    waiting = {(*step["node"], lacks) for step, lacks in zip(ran, inputs) if lacks}
    assert {(*identity(node), node["lacks"]) for node in graph_task["waiting"]} == waiting


@pytest.mark.parametrize(
    ("torch", "stripped"),
    [
        ("torch-2.14", True),
        ("torch-2.5", False),
        wide("torch-2.14", False),
        wide("torch-2.5", True),
        wide("torch-pypi", False),
    ],
)
def test_order_is_that_in_which_torch_runs(lab, torch, stripped):
    if stripped:
        preload_stripped(lab, torch)
    states, most_ties = [], 0
    with lab.running(script(torch, "random_graphs.py", *"12345")) as child:
        if stripped:
            with open(f"/proc/{child.pid}/maps") as maps:
                assert {line.split()[-1] for line in maps if "libtorch_cpu" in line} == {
                    str(lab.folder / "libtorch_cpu.so")
                }
        line = "stopped\n"
        while line:
            if line == "stopped\n":
                output = pyext("dump", child.pid, "-x", "autograd-queue --json").stdout
                states.append(json.loads(output))
                print(file=child.stdin, flush=True)
            else:
                ran = json.loads(line)
                assert len(ran) == len(states) > 10
                for step, state in enumerate(states):
                    assert_state_predicts(state, ran[step:])
                    most_ties = max(most_ties, names(state["queues"][0]["tasks"]).count(LEAF))
                states = []
            line = child.stdout.readline()
    assert most_ties >= 4


@pytest.mark.parametrize("torch", ["torch-2.14", wide("torch-2.5"), wide("torch-pypi")])
@pytest.mark.parametrize(
    "debuggers", [[], wide(["gdb", "lldb", "cuda-gdb-13"])], ids=["core", "all"]
)
def test_same_everywhere(lab, torch, debuggers):
    argv = case("plain", torch=torch)
    commands = ["autograd-queue", "autograd-graph", "autograd-graph loss"]
    first = lab.view("core", argv, commands)
    queue, graph, below = first.outputs
    number = first.truth["sequence_nr"]
    assert f"ProbeBackward  seq {number}, graph task {first.truth['graph_task']}, depth 0" in queue
    assert re.search(r"1\. SinBackward0 .*, gradient \[2, 4\]\n", queue)
    assert re.search(r"AddmmBackward0 .*lacks 2 inputs", queue)
    assert re.search(r"AccumulateGrad fc1\.weight .*lacks 1 input", queue)
    assert queue.count("detect_anomaly") == 1
    for text in (graph, below):
        assert f"ProbeBackward seq {number} [running]" in text
        assert re.search(r"SinBackward0 seq \d \[ready\]", text)
        assert re.search(r"AddmmBackward0 seq \d \[waiting for 2 inputs\]", text)
    assert re.search(r"SumBackward0 seq \d \[done\]", graph)

    def without_ids(outputs):
        return [re.sub(r"thread \d+", "thread", output) for output in outputs]

    for debugger in debuggers:
        outputs = lab.debug(debugger, commands, argv=argv, core=lab.folder / "kernel.core")
        assert outputs == first.outputs, debugger
        live = lab.view(debugger, argv, commands).outputs
        assert without_ids(live) == without_ids(first.outputs), debugger


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_reentrant_backward(lab, torch):
    view = lab.view(
        "dump", case("reentrant", torch=torch), ["py-native-bt --json", "autograd-queue --json"]
    )
    state = json.loads(view.outputs[1])
    running = ["ProbeBackward", "CheckpointFunctionBackward", "CheckpointFunctionBackward"]
    assert names(state["running"]) == labels(view.report["threads"][0]) == running
    assert [node["depth"] for node in state["running"]] == [2, 1, 0]
    assert state["running"][0]["graph_task"] == view.truth["graph_task"]
    ((queue,), graph_tasks) = state["queues"], state["graph_tasks"]
    assert [(task["name"], task["depth"]) for task in queue["tasks"]] == [
        ("CosBackward0", 2),
        ("SinBackward0", 1),
        ("ExpBackward0", 0),
    ]
    assert [names(each["waiting"]) for each in graph_tasks] == [[LEAF]] * 3
    assert view.report["threads"][0]["caller"] is None


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_two_threads_in_backward(lab, torch):
    view = lab.view("dump", case("two_threads", torch=torch), ["autograd-queue --json"])
    state, truth = json.loads(view.outputs[0]), view.truth
    other, its_graph_task = truth["other"]
    wanted = {truth["pid"]: truth["graph_task"], other: its_graph_task}
    assert {node["tid"]: node["graph_task"] for node in state["running"]} == wanted
    assert {each["tid"]: each["id"] for each in state["graph_tasks"]} == wanted
    assert {queue["tid"]: names(queue["tasks"]) for queue in state["queues"]} == {
        truth["pid"]: ["SinBackward0"],
        other: ["TanhBackward0"],
    }


@pytest.mark.parametrize("viewer", ["core", "gdb", wide("lldb")])
def test_device_queue_and_its_worker(lab, viewer):
    commands = [
        "py-native-bt --json",
        "py-native-bt",
        "py-bt",
        "autograd-queue --json",
        "autograd-queue",
    ]
    view = lab.view(viewer, case("device"), commands)
    (worker,) = view.report["threads"]
    assert (worker["tid"], labels(worker)) == (view.truth["worker"], ["SendBackward"])
    main = [frame["qualified"] for frame in named(view.truth, "MainThread")["frames"]]
    assert worker["caller"]["tid"] == view.truth["pid"]
    called = [frame["function"] for frame in worker["caller"]["frames"]]
    assert called == main[main.index("_engine_run_backward") :]
    for text in view.outputs[1:3]:
        after = text.partition(
            f'It works for backward() in thread {view.truth["pid"]} "MainThread":'
        )[2]
        assert "in_caller)).backward()" in after
    assert "evaluate_function (libtorch_cpu.so) [SendBackward]" in view.outputs[1]

    cpu, device = json.loads(view.outputs[3])["queues"]
    assert (cpu["device"], cpu["tid"], cpu["tasks"]) == ("cpu", view.truth["pid"], [])
    assert (device["device"], device["tid"]) == ("device:0", view.truth["worker"])
    assert names(device["tasks"]) == ["SendBackward"] * 2
    queued = [[[size]] for size in (4, 3, 2) if size != view.truth["running"]]
    assert [task["gradients"] for task in device["tasks"]] == queued
    assert f"Queue of device 0, in thread {view.truth['worker']}" in view.outputs[4]


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_anomaly_mode_gives_the_forward_lines(lab, torch):
    commands = ["autograd-queue --json", "autograd-queue", "autograd-graph"]
    state, text, graph = lab.view("dump", case("anomaly", torch=torch), commands).outputs
    state = json.loads(state)
    assert state["queues"][0]["tasks"][0]["forward"] == {
        "file": str(PROGRAMS / "backward_cases.py"),
        "line": line_with("skip = hidden.sin()"),
        "function": "forward",
        "source": "skip = hidden.sin()",
    }
    place = f"backward_cases.py:{line_with('hidden = self.fc1(x)')}"
    assert re.search(f"AddmmBackward0 .*\n +made at {place}: hidden = ", text)
    assert re.search(f"AddmmBackward0 seq . at {place} ", graph)
    assert "detect_anomaly" not in text


def test_leaf_is_named_by_a_model_inside_containers(lab):
    view = lab.view("dump", case("leaf"), ["py-native-bt --json"])
    assert labels(view.report["threads"][0]) == ["AccumulateGrad 0.fc1.weight"]


def test_nodes_that_grad_does_not_need_do_not_wait(lab):
    dot = lab.folder / "a graph.dot"
    commands = ["autograd-queue --json", "autograd-graph", f"autograd-graph --dot '{dot}'"]
    state, graph, saved = lab.view("dump", case("only_some"), commands).outputs
    assert names(json.loads(state)["graph_tasks"][0]["waiting"]) == [
        "MmBackward0",
        "TBackward0",
        LEAF,
    ]
    assert "AccumulateGrad fc1.weight [not needed]" in graph
    assert saved == f"Saved 11 nodes to {dot}.\n"
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson0", dot]))
    nodes = {node["label"]: node["fillcolor"] for node in drawn["objects"] if "fillcolor" in node}
    assert (len(nodes), len(drawn["edges"])) == (11, 11)
    assert nodes["ProbeBackward\\nseq 5\\nrunning"] == "tomato"


def test_final_callback_is_told_from_a_running_node(lab):
    queue, graph = lab.view(
        "dump", case("final_callback"), ["autograd-queue", "autograd-graph"]
    ).outputs
    assert "have run. It is in its final callbacks" in queue
    assert "Running" not in queue
    assert graph.count("[done]") == 11


def test_leaves_of_like_models_are_told_apart(lab):
    (text,) = lab.view("dump", case("twins"), ["autograd-queue"]).outputs
    for label in ("student.fc1.weight", "teacher.fc1.weight", "fc2.weight", "[2, 3]"):
        assert f"AccumulateGrad {label} " in text


def test_node_is_found_under_a_stack_that_ends_early(lab):
    view = lab.view("dump", case("cut_stack"), ["autograd-queue --json"])
    state = json.loads(view.outputs[0])
    assert names(state["running"]) == ["ProbeBackward"]
    assert names(state["queues"][0]["tasks"]) == ["SinBackward0"]
    assert state["graph_tasks"][0]["tid"] == view.truth["pid"]
    assert "cannot be read whole" in state["notes"][0]


def test_without_a_backward(lab):
    with lab.running(case("idle")) as child:

        def ask(line, status=0):
            result = pyext("dump", child.pid, "-x", line, status=status)
            return result.stdout + result.stderr

        assert ask("autograd-queue") == "No backward is running.\n"
        assert json.loads(ask("autograd-queue --json"))["running"] == []
        assert ask("autograd-graph").count("\n") == 1
        tree = ask("autograd-graph loss.grad_fn")
        assert tree.startswith("11 nodes\nSumBackward0 seq 7\nAddBackward0 seq 6\n├─ SinBackward0")
        assert "[" not in tree
        assert ask("autograd-graph first") == tree
        assert ask("autograd-graph custom").startswith("8 nodes\nProbeBackward")
        assert "it is a leaf" in ask("autograd-graph model.fc1.weight", status=1)
        assert "no variable 'lost'" in ask("autograd-graph lost", status=1)


def test_without_torch(lab):
    argv = lab.write("3.13", "native.stop_here(truth())")
    outputs = lab.view("dump", argv, ["autograd-queue", "autograd-graph"]).outputs
    assert outputs == ["The process has not loaded torch.\n"] * 2


def test_layout_without_the_engine_still_serves_for_tensors(lab, monkeypatch):
    layout = json.loads((SHARE / "layouts/torch-2.14-cxx11.json").read_text())
    del layout["engine"]
    monkeypatch.setenv("XDG_DATA_HOME", str(lab.folder))
    monkeypatch.setenv("PYEXT_TORCH_VERSION", "own")
    (lab.folder / "pyext/layouts").mkdir(parents=True)
    (lab.folder / "pyext/layouts/torch-own-cxx11.json").write_text(json.dumps(layout))
    with lab.running(case("plain")) as child:
        assert "gradient = <Tensor [2, 4] float32" in pyext("dump", child.pid, "--locals").stdout
        assert "make it again" in pyext("dump", child.pid, "-x", "autograd-queue", status=1).stderr


def test_long_output_is_cut_with_a_count(lab):
    commands = ["autograd-queue", "autograd-queue --all", "autograd-graph", "autograd-graph --all"]
    queue, whole, graph, tree = lab.view("dump", case("large", "3000"), commands).outputs
    assert "… 980 more tasks. --all shows them." in queue
    assert "… 1,981 more nodes." in queue
    assert "1000. NegBackward0" in whole
    assert "[running]" in graph
    cut = [int(n.replace(",", "")) for n in re.findall(r"… ([\d,]+) \w+ lines", graph)]
    assert len(graph.splitlines()) - len(cut) == 102
    assert len(graph.splitlines()) - len(cut) + sum(cut) == len(tree.splitlines())
    assert max(map(len, tree.splitlines())) < 80


def test_queue_in_the_middle_of_a_push_and_damaged(lab):
    def heap(word):
        return f"*(char**)($queue + {layout['queue.tasks'] + 8 * word})"

    layout = json.loads((SHARE / "layouts/torch-2.14-cxx11.json").read_text())["engine"]
    second = f"*(char**)({heap(0)} + {layout['task.size'] + layout['task.node']})"
    commands = [
        "set breakpoint pending on",
        "break torch::autograd::ReadyQueue::push",
        "ignore 1 6",
        "run",
        "delete",
        "set $queue = (char*)$rdi",
        f"tbreak pthread_mutex_unlock if $rdi == $queue + {layout['queue.mutex']}",
        "continue",
        "autograd-queue",
        "continue",
        f"set *(long*)({second} + {layout['node.sequence_nr']}) = 1000",
        "autograd-queue",
        f"set {second} = 8",
        "autograd-queue",
        f"set {heap(1)} = 8",
        "autograd-queue",
    ]
    outputs = lab.debug("gdb", commands, argv=case("large", "30"))
    pushing, disordered, wild, unbounded = [
        o for c, o in zip(commands, outputs) if c == "autograd-queue"
    ]
    assert "is in the middle of a push or pop" in pushing
    assert pushing.count("NegBackward0  seq") >= 5
    assert "its tasks are out of order" in disordered
    assert "9 of 10 tasks can be read. The first other is <unreadable at 0x8: not a node" in wild
    assert len(re.findall(r"\d\. NegBackward0", wild)) == 9
    assert "bounds are damaged" in unbounded
    assert len(re.findall(r"\d\. NegBackward0", unbounded)) == 9


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_printers_and_a_cpp_function(lab, torch):
    argv = [str(compile_program("torch_engine.cpp", lab.folder / "engine", *torch_flags(torch)))]
    node = "<Node CppNode<Twice> seq 2, next: CosBackward0>"
    edge = "<Edge to input 0 of CosBackward0 seq 1>"
    graph_task = "<GraphTask 0, depth 0: 2 ready or running, 2 waiting>"
    queue = "<ReadyQueue of 1 task: SinBackward0>"
    task = "<NodeTask CosBackward0 seq 1, graph task 0, depth 0, gradient [2, 5]>"
    wanted = {
        **dict.fromkeys(["node", "raw"], node),
        **dict.fromkeys(["edge", "edge_pointer"], edge),
        **dict.fromkeys(["running", "shared", "*running"], graph_task),
        **dict.fromkeys(["queue", "queue_pointer", "*queue_pointer"], queue),
        **dict.fromkeys(["task", "task_pointer"], task),
        "nothing": "<Edge to nothing>",
    }
    for debugger in ("gdb", "lldb"):
        commands = [show(debugger, name) for name in [*wanted, "true_name"]]
        *outputs, true_name, state = lab.view(
            debugger, argv, [*commands, "autograd-queue --json"]
        ).outputs
        for (name, text), output in zip(wanted.items(), outputs):
            assert text in output, (debugger, name)
        assert '"' + json.loads(state)["running"][0]["name"] + '"' in true_name.replace(
            "\\000", '"'
        )
