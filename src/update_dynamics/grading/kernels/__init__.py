"""Starting, limiting and ending the kernels that run learners' code."""
