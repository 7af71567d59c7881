"""From a `Rule` and its rows to CVXPY constraints that can be solved and measured. CVXPY is imported only on use."""
