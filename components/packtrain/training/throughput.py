"""The throughput and MFU of each training step."""

import time

import torch

from packtrain.distributed import hardware
from packtrain.models.backbone import Backbone
from packtrain.types import Metrics


class Throughput:
    def __init__(self, unit: str, backbone: Backbone) -> None:
        self._unit = unit
        self._counter = backbone.flop_counter
        self._peak = hardware.peak_teraflops() if backbone.dtype == torch.bfloat16 else None
        self.start()

    def start(self) -> None:
        self._started = time.perf_counter()
        self._flops_at_start = self._counter.flops

    def stop(self, work: int) -> tuple[float, Metrics]:
        """Return the seconds since `start`, and the metrics to log."""
        seconds = time.perf_counter() - self._started
        teraflops = (self._counter.flops - self._flops_at_start) / seconds / 1e12
        speed = {"rate": work / seconds, "teraflops": teraflops}
        return seconds, speed | ({"mfu": teraflops / self._peak} if self._peak else {})

    def describe(self, speed: Metrics) -> str:
        rate = f"{speed['rate']:,.0f}" if speed["rate"] >= 100 else f"{speed['rate']:.3g}"
        return f"{rate} {self._unit}/s" + (f"  MFU {speed['mfu']:.0%}" if "mfu" in speed else "")
