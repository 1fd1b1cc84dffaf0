"""The comparisons behind ALBERT's design, as grids over `pretrain`, `fit` and `bench`."""
