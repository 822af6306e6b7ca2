"""Statistics of cells, in plain numpy. Each function serves many places at once, as `sparkeval.core` defines them."""
