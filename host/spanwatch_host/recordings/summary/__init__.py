"""What Spanwatch understands of a recording: its layout, its quality, its signal and its spectrum."""

from spanwatch_host.recordings.summary.measuring import Examination, examine
from spanwatch_host.recordings.summary.words import (
    channel_table,
    facts,
    figures,
    overview,
    sketches,
)

__all__ = ["Examination", "channel_table", "examine", "facts", "figures", "overview", "sketches"]
