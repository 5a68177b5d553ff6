"""What Spanwatch understands of a recording: its layout, its quality, its signal and its spectrum."""

from spanwatch_host.inspection.measuring import Examination, examine
from spanwatch_host.inspection.words import channel_table, facts, figures, sketches

__all__ = ["Examination", "channel_table", "examine", "facts", "figures", "sketches"]
