"""The sentences, and the spelling of times, that pages, reports and messages share."""
