"""The sections, figures, tables and sentences of which every page and report is made."""
