"""Says which operators are checked, and what each reads and writes."""

from __future__ import annotations

from .library import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Collectives are still writing when they return. The others only serve tracing and compiling.
SKIPPED_NAMESPACES = words(
    "c10d _c10d_functional c10d_functional _c10d_functional_autograd _dtensor symm_mem fsdp prim "
    "prims rngprims debugprims inductor _inductor_test profiler static_runtime export streams"
)
# These only allocate, fill or move memory, or their result is no float. Much native code calls
# them, also in threads that should not have to wait for the GIL.
UNCHECKED = words(
    "fill zero clone contiguous set set_data record_stream _to_copy _copy_from "
    "_copy_from_and_resize _pin_memory _lazy_clone _unsafe_view _foreach_zero _foreach_copy "
    "_local_scalar_dense eq ne lt le gt ge isnan isinf isposinf isneginf isin signbit any all "
    "argmax argmin nonzero count_nonzero bucketize searchsorted _coalesced"
)
UNCHECKED_PREFIXES = (
    "empty", "new_", "resize", "_resize", "bitwise_", "logical_", "__", "_assert", "_functional_",
    "_nested_", "_sparse_coo_tensor", "_make_", "_new_", "_test_", "_amp_", "full", "sym_",
)  # fmt: skip
COPY = "aten::copy_"
# A NaN in the result of these is one that they were given.
MOVERS = words(
    "copy where masked_fill masked_scatter masked_select index index_select index_fill index_put "
    "_index_put_impl index_copy put take gather scatter cat stack constant_pad_nd tril triu flip "
    "roll repeat slice_scatter select_scatter diagonal_scatter as_strided_scatter nan_to_num"
)
# In place, these do not read the tensor's old values.
OVERWRITERS = words("copy normal uniform bernoulli random exponential geometric cauchy log_normal")
# Their other results are scratch memory for backward, parts of which they never write.
FIRST_RESULT_ONLY = (
    "_ctc_loss", "_cudnn_ctc_loss", "_scaled_dot_product", "_flash_attention", "_thnn_fused",
    "_efficient_attention", "native_batch_norm", "_native_batch_norm", "cudnn_batch_norm",
    "_batch_norm", "miopen_batch_norm", "rrelu_with_noise",
)  # fmt: skip
# A batch norm in training writes to these, though most of its schemas do not say so.
STATISTICS = "running_mean", "running_var"
TRAINING_FLAGS = "training", "train", "update"
# The types that come back from Python as they went in.
PLAIN_TYPES = words("Tensor int float bool complex number str Device Generator SymInt")
BACKENDS = (
    "CPU", "CUDA", "SparseCPU", "SparseCUDA", "MkldnnCPU", "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)  # fmt: skip


def innermost_type(kind: Any) -> str:
    return str(kind).rpartition("[")[2].rstrip("]")


def has_kernel(name: str, key: str) -> bool:
    return bool(native._dispatch_has_kernel_for_dispatch_key(name, key))


def may_be_checked(name: str) -> bool:
    """By its name, as in aten::add_.Tensor, which is quick."""
    namespace, _, rest = name.partition("::")
    stem = rest.partition(".")[0].rstrip("_")
    if namespace != "aten":
        return namespace not in SKIPPED_NAMESPACES
    if stem in UNCHECKED or stem.startswith(UNCHECKED_PREFIXES) or stem.endswith("_like"):
        return False
    # One that has no kernel of its own only calls others.
    return not has_kernel(name, "CompositeImplicitAutograd") or any(
        has_kernel(name, key) for key in BACKENDS
    )


class Operator:
    def __init__(self, name: str) -> None:
        self.name = name
        self.packet, _, self.overload = name.partition(".")
        self.handle = native._dispatch_find_schema_or_throw(self.packet, self.overload)
        self.schema = self.handle.schema()
        self.is_prepared = False

    def can_be_checked(self) -> bool:
        arguments, results = self.schema.arguments, self.schema.returns
        types = {innermost_type(each.type) for each in arguments}
        result_types = {innermost_type(each.type) for each in results}
        if "Tensor" not in types or not types | result_types <= PLAIN_TYPES:
            return False
        if any(each.alias_info and not each.alias_info.is_write for each in results):
            return False  # a view
        if "name" in self.overload.lower():
            return False  # A dimension's name looks like a string, and is none.
        return "Tensor" in result_types or any(map(is_written, arguments))

    def prepare(self) -> None:
        """A program calls few of the operators, so this waits for the first call."""
        arguments = self.schema.arguments
        is_aten = self.packet.startswith("aten::")
        self.stem = self.packet.rpartition("::")[2].rstrip("_")
        self.names = [each.name for each in arguments]
        self.tensor_positions = [
            n for n, each in enumerate(arguments) if str(each.type) == "Tensor"
        ]
        self.written = [each.name for each in arguments if is_written(each)]
        # The `out=` of an operator is keyword-only. A custom one often takes it by position.
        self.unread = {
            each.name
            for each in arguments
            if is_written(each) and (each.kwarg_only or (not is_aten and is_output(each.name)))
        }
        if is_aten and self.stem in OVERWRITERS:
            self.unread.update(self.written)
        is_forward = "backward" not in self.stem
        if is_aten and is_forward and self.stem.startswith("rrelu_with_noise"):
            self.unread.add("noise")
        self.has_statistics = is_aten and STATISTICS[0] in self.names
        self.updates_statistics = self.has_statistics and is_forward
        self.updated = [name for name in self.written if name not in self.unread]
        self.may_write = bool(self.written) or self.updates_statistics
        self.returns_all_it_writes = not self.updates_statistics and len(self.written) == sum(
            map(is_written, self.schema.returns)
        )
        self.only_moves = is_aten and self.stem in MOVERS
        self.first_result_only = is_forward and self.stem.startswith(FIRST_RESULT_ONLY)
        _, self.call_with_key, tags = native._get_operation_overload(self.packet, self.overload)
        self.is_pointwise = native.Tag.pointwise in tags
        self.is_foreach = self.stem.startswith("_foreach_")
        self.is_prepared = True

    def named(self, arguments: Any, options: dict[str, Any]) -> dict[str, Any]:
        return {**dict(zip(self.names, arguments)), **options}

    def is_training(self, given: dict[str, Any]) -> bool:
        """Whether it is a batch norm that normalizes by the statistics of its batch."""
        if not self.has_statistics or self.stem.endswith(("_no_training", "_no_update")):
            return False
        return all(given.get(flag, True) for flag in TRAINING_FLAGS)

    def statistics_written(self, given: dict[str, Any]) -> tuple[str, ...]:
        return STATISTICS if self.updates_statistics and self.is_training(given) else ()


def is_written(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write)


def is_output(name: str) -> bool:
    return name in ("out", "output") or name.startswith("out_") or name.endswith("_out")
