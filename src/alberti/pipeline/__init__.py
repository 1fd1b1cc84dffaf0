"""The commands that train, each from its files to its folder, and the run that they share."""
