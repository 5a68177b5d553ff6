"""What a model detects: `trials` measures it, and `statement` says it."""
