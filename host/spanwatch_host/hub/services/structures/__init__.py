"""A structure's nodes together. `judging` runs the rules on stored reports, and `sentences` words the results."""
