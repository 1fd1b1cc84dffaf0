"""The three jobs of a task, an abstract class for each. `Task` joins them."""
