"""`python -m alberti`, and so `torchrun -m alberti`."""

from alberti.cli import main

if __name__ == "__main__":
    main()
