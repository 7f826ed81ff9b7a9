"""The loops in which a design, a loss and a constraint meet."""
