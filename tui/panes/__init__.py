"""The parts of the screen that show one kind of thing."""
