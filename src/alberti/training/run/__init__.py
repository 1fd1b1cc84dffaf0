"""What a run keeps on disk: its folder and checkpoint, its stages and its logs."""
