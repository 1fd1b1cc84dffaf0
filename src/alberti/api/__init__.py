"""The public functions, one for each command. `alberti` exports them."""
