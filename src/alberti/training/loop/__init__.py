"""The steps of training, for any objective: the plan, the loop, the ranks and the device."""
