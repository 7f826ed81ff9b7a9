"""What the solvers see of a design: some of its rows, its columns rescaled, or a matrix's map."""
