"""What each type of group is for, and the names that frameworks record it under."""

import re
from collections.abc import Mapping
from types import MappingProxyType

from reportgen.messages import Message, say

GROUP_MEANINGS: Mapping[str, Message] = MappingProxyType(
    {
        "tp": say("Tensor parallel: ranks that each hold a slice of the same layer."),
        "dp": say("Data parallel: ranks that hold the same weights and work on different samples."),
        "pp": say("Pipeline parallel: one rank of each stage, passing activations along."),
        "cp": say("Context parallel: ranks that each hold a piece of the same sequence."),
        "dp_cp": say("Data and context parallel together: the ranks that reduce dense gradients."),
        "tp_cp": say("Tensor and context parallel together: one stage of one model replica."),
        "tp_dp": say(
            "Tensor and data parallel together: a stage's ranks with the same piece of the sequence."
        ),
        "tp_dp_cp": say("All the ranks of one pipeline stage."),
        "mp": say("Model parallel: ranks that hold one whole copy of the dense weights between them."),
        "exp": say("Expert parallel: ranks that hold different experts and exchange tokens."),
        "moe_tp": say("Expert tensor parallel: ranks that each hold a slice of the same experts."),
        "tp_exp": say("Expert and expert tensor parallel together: one copy of a stage's experts."),
        "mp_exp": say("Expert model parallel: ranks that hold one whole copy of the experts between them."),
        "dp_modulo_exp": say("Expert data parallel: replicas of the same experts."),
        "dp_modulo_exp_cp": say("Expert data and context parallel: the ranks that reduce expert gradients."),
        "cp_ulysses": say("The part of a context parallel group that swaps attention heads by all-to-all."),
        "cp_ring": say("The part of a context parallel group that passes keys and values round a ring."),
        "cp_ring_intra": say("One inner window of a double attention ring."),
        "nd1_dim1": say("2-D tensor parallel: the first dimension of the first split."),
        "nd1_dim2": say("2-D tensor parallel: the second dimension of the first split."),
        "nd2_dim1": say("2-D tensor parallel: the first dimension of the second split."),
        "nd2_dim2": say("2-D tensor parallel: the second dimension of the second split."),
    }
)

_ALIASES: Mapping[str, str] = MappingProxyType(
    {
        "tensor_model_parallel_group": "tp",
        "context_parallel_group": "cp",
        "cp2": "cp",
        "data_parallel_group": "dp",
        "pipeline_model_parallel_group": "pp",
        "pp_new_stream": "pp",
        "data_parallel_group_with_cp": "dp_cp",
        "data_parallel_group_with_cp_ag": "dp_cp",
        "tensor_and_context_parallel_group": "tp_cp",
        "tensor_and_data_parallel_group": "tp_dp",
        "tensor_and_data_parallel_group_with_cp": "tp_dp_cp",
        "model_parallel_group": "mp",
        "ep": "exp",
        "expert_model_parallel_group": "exp",
        "moe_ep": "exp",
        "moetp": "moe_tp",
        "ep_tp": "moe_tp",
        "expert_tensor_parallel_group": "moe_tp",
        "tp_ep_mp": "tp_exp",
        "expert_tensor_and_model_parallel_group": "tp_exp",
        "tp_ep_pp": "mp_exp",
        "expert_tensor_model_pipeline_parallel_group": "mp_exp",
        "ep_dp": "dp_modulo_exp",
        "expert_data_parallel_group": "dp_modulo_exp",
        "cp_ring_intra_overlap": "cp_ring_intra",
    }
)
_PARTS = re.compile(r"shard|replicate|fsdp|^(attention|attn)_|^(intra|inter)_")


def group_type(recorded_role: str) -> str | None:
    """The type of the group that a profile calls `recorded_role`, or None if the name tells nothing."""
    name = _plain(recorded_role)
    return name if name in GROUP_MEANINGS else _ALIASES.get(name)


def is_part_of_a_group(recorded_role: str) -> bool:
    """Whether it names a division within an axis, such as the shards and the replicas of data parallelism."""
    return bool(_PARTS.search(_plain(recorded_role)))


def _plain(recorded_role: str) -> str:
    return (
        recorded_role.lower().replace("-", "_").partition(":")[0].removeprefix("mesh_").removesuffix("_gloo")
    )
