"""The related models of the paper's section 5, whose trajectories cross segment boundaries, as N-best rescorers."""
