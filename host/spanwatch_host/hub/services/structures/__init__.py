"""A structure's nodes together. `joining`, `ratios` and `agreement` are functions on arrays; `judging` runs them."""
