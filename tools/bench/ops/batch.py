"""The small kernels with which SGLang prepares a decode batch."""

from functools import partial

import torch

from ..sglang_loader import wrappers
from ..trial import Budget, Case, Op, Trial, apart, over

_MAX_LENGTH = 32768
_FIELDS = 5  # token ids, positions, cache slots, request indices and lengths
_COPY_64_BITS = 3  # the kind of a field, in SGLang's descriptor


class Batch(Case):
    @property
    def label(self) -> str:
        return f"T={self.tokens}"


class ClampPosition(Batch):
    def trial(self, budget: Budget) -> Trial:
        lengths = apart(torch.randint(_MAX_LENGTH, (budget.max_sets, self.tokens), device=budget.device))
        out = torch.full_like(lengths[0], -1)
        return Trial(
            sets=len(lengths),
            kjit=lambda package, i: partial(package._ops.clamp_position, lengths[i], out),
            sglang=lambda i: partial(wrappers("attention.clamp_position").clamp_position_cuda, lengths[i]),
            written=[out],
            reference=lambda: [(lengths[0] - 1).clamp(min=0)],
        )


class CopyFields(Batch):
    """Both sides take the descriptor that SGLang's public function would make, since kjit replaces only the launch."""

    def trial(self, budget: Budget) -> Trial:
        n = self.tokens
        sources = [apart(s) for s in torch.randint(_MAX_LENGTH, (budget.max_sets, _FIELDS, n), device=budget.device)]
        targets = [torch.full_like(source, -1) for source in sources[0]]

        def arguments(i: int) -> tuple[torch.Tensor, torch.Tensor]:
            pairs = zip(sources[i], targets, strict=True)
            fields = [(source.data_ptr(), target.data_ptr(), 1, n, n, n, _COPY_64_BITS) for source, target in pairs]
            return targets[0], torch.tensor(fields).flatten()

        return Trial(
            sets=len(sources),
            kjit=lambda package, i: partial(package._ops.copy_fields, *arguments(i)),
            sglang=lambda i: partial(wrappers("memory.small_field_copy")._run_host_desc, *arguments(i)),
            written=targets,
            reference=lambda: sources[0],
        )


OPS = (
    Op("clamp_position", {"all": over((1, 32, 256, 4096), ClampPosition())}),
    Op("copy_fields", {"all": over((1, 32, 256, 4096), CopyFields())}),
)
