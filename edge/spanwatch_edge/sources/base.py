"""What the monitor needs of a source."""

from dataclasses import dataclass, replace
from typing import Protocol

from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle


@dataclass(frozen=True)
class Layout:
    name: str
    """The source, as a message names it."""
    channels: list[str] | None
    count: int
    rate_hz: float
    """Nominal. Zero for a source that has no rate of its own, as a folder of files has none."""
    others: tuple[str, ...] = ()
    """The source's other measurements, such as `strain (µm/m)`."""

    def columns_for(self, bundle: Bundle) -> list[int]:
        """List the columns that feed this model. Raises `InputError` if the source does not suit it."""
        return bundle.columns_for(self.channels, self.count, self.rate_hz, self.name)

    def with_others_apart(self, block: Block) -> Block:
        """From a block whose samples have the other measurements as their last columns."""
        if not self.others:
            return block
        others = dict(zip(self.others, block.samples[:, self.count :].T, strict=True))
        return replace(block, samples=block.samples[:, : self.count], others=others)


class SampleSource(Protocol):
    layout: Layout
    live: bool
    """A live source cannot wait for the node."""
    fault: str
    """Why the source gives no samples; empty while it does."""

    def read(self) -> Block | None:
        """What has come, after a fraction of a second at most. None at the end of a recording."""

    def close(self) -> None: ...
