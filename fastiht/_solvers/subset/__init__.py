"""Best-subset selection on gathered columns: the solver behind `solve_sparse`."""
