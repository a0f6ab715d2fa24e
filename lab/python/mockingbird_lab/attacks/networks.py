"""The published networks.

A sequence is held as an image one row high, because the CPU kernels for two-dimensional
convolutions with channels last are the fast ones.
"""

import math

import torch
from torch import Tensor, nn


class DeepFingerprinting(nn.Module):
    """DF (Sirinam et al., CCS 2018).

    The layers are the published ones. Most of the input is zero fill, so the convolutions run on
    one row that holds a batch's traces end to end, and the dense layers get zeros for the fill.
    """

    # The cells behind one position of the last block.
    _SPAN = 4**4
    # Spans between traces: as far as the last block's convolutions reach.
    _GAP = 2
    # Each new width of the row makes the CPU library generate new kernels.
    _ROW_MULTIPLE = 16

    def __init__(self, cells: int, sites: int) -> None:
        super().__init__()
        self.spans = math.ceil(cells / self._SPAN)
        self.blocks = nn.ModuleList(
            [
                self._block(1, 32, nn.ELU),
                self._block(32, 64, nn.ReLU),
                self._block(64, 128, nn.ReLU),
                self._block(128, 256, nn.ReLU),
            ]
        )
        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, dropout in [(256 * self.spans, 0.7), (512, 0.5)]:
            layers += [nn.Linear(inputs, 512), nn.BatchNorm1d(512), nn.ReLU(), _Dropout(dropout)]
        self.dense = nn.Sequential(*layers, nn.Linear(512, sites))

    def forward(self, traces: Tensor) -> Tensor:
        fill = self.spans * self._SPAN - traces.shape[-1]
        spans = nn.functional.pad(traces, (0, fill)).view(len(traces), self.spans, self._SPAN)
        has_cells = spans.ne(0).any(dim=2)
        owners = has_cells.nonzero()[:, 0]
        places = torch.arange(len(owners), device=traces.device) + self._GAP * (owners + 1)
        width = len(owners) + self._GAP * (len(traces) + 1)
        width += -width % self._ROW_MULTIPLE

        row = traces.new_zeros(width, self._SPAN).index_copy(0, places, spans[has_cells])
        in_trace = row.ne(0).any(dim=1)
        maps = row.view(1, 1, 1, -1)
        for block in self.blocks:
            maps = block(maps)
            maps = maps * in_trace.repeat_interleave(maps.shape[3] // width).to(maps.dtype)

        features = maps.new_zeros(len(traces), self.spans, maps.shape[1])
        features[has_cells] = maps.permute(0, 2, 3, 1).reshape(width, -1)[places]
        scores: Tensor = self.dense(features)
        return scores

    @staticmethod
    def _block(inputs: int, outputs: int, activation: type[nn.ELU | nn.ReLU]) -> nn.Module:
        return nn.Sequential(
            # An even kernel cannot be padded evenly. Four and then three keep the length.
            nn.Conv2d(inputs, outputs, (1, 8), padding=(0, 4), bias=False),
            nn.BatchNorm2d(outputs),
            activation(inplace=True),
            nn.Conv2d(outputs, outputs, (1, 8), padding=(0, 3), bias=False),
            nn.BatchNorm2d(outputs),
            # A rising function commutes with the maximum, and has a quarter of the work after it.
            nn.MaxPool2d((1, 8), (1, 4), (0, 2)),
            activation(),
            _Dropout(0.1),
        )


def automated_fingerprinting(cells: int, sites: int) -> nn.Module:
    """AWF's convolutional network (Rimmer et al., NDSS 2018)."""
    layers: list[nn.Module] = [_Dropout(0.25)]
    for channels in (1, 32, 32):
        layers += [nn.Conv2d(channels, 32, (1, 5)), nn.MaxPool2d((1, 4)), nn.ReLU()]
        cells = (cells - 4) // 4
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * cells, sites))


def robust_fingerprinting(sites: int) -> nn.Module:
    """RF (Shen et al., USENIX Security 2023), for any number of time slots from 80 up."""

    def unit(inputs: int, outputs: int, kernel: tuple[int, int]) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, kernel, padding=(kernel[0] // 2, 1), bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    both_directions, one_row = (3, 6), (1, 3)
    # The scores are means of normalized values, which a short training cannot spread from scale 1.
    score_scale = nn.BatchNorm2d(sites)
    nn.init.constant_(score_scale.weight, 4.0)
    return nn.Sequential(
        *unit(1, 32, both_directions),
        *unit(32, 32, both_directions),
        nn.MaxPool2d((1, 3)),
        _Dropout(0.1),
        *unit(32, 64, both_directions),
        *unit(64, 64, both_directions),
        nn.MaxPool2d((2, 2)),
        _Dropout(0.1),
        _PairChannels(),
        *unit(32, 128, one_row),
        *unit(128, 128, one_row),
        nn.MaxPool2d((1, 3)),
        _Dropout(0.3),
        *unit(128, 256, one_row),
        *unit(256, 256, one_row),
        nn.MaxPool2d((1, 3)),
        _Dropout(0.3),
        *unit(256, 512, one_row),
        nn.Conv2d(512, sites, one_row, padding=(0, 1), bias=False),
        score_scale,
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


class _PairChannels(nn.Module):
    """Lays each pair of channels end to end, as RF does between its two stages."""

    def forward(self, maps: Tensor) -> Tensor:
        paired = maps.reshape(len(maps), maps.shape[1] // 2, 1, -1)
        return paired.contiguous(memory_format=torch.channels_last)


class _Dropout(nn.Module):
    """Dropout from random bytes. PyTorch's own takes a tenth of a training's time on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped_of_256 = round(256 * rate)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        draws = words.random_(-(2**63), None).view(torch.uint8)
        kept = draws.as_strided(values.shape, values.stride()) >= self.dropped_of_256
        return values * kept.to(values.dtype).mul_(256 / (256 - self.dropped_of_256))
