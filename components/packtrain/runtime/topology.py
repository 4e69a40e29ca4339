"""Over how many processes and machines a step is spread. It never changes the step's result, but for rounding."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Topology:
    processes: int = 1  # on each node: one for each GPU
    nodes: int = 1
    node: int = 0  # this one's place among them
    leader: str = ""  # node 0's host:port, if there are several

    @property
    def ranks(self) -> int:
        return self.processes * self.nodes

    @property
    def flags(self) -> list[str]:
        return [f"--{name}={value}" for name, value in asdict(self).items()]
