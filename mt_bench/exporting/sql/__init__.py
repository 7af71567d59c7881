"""A model as one SQL query, in what SQLite, DuckDB and PostgreSQL have in common.

The code that builds an ONNX graph builds the query too: `SqlGraph` works each operator out for one row of expressions.
"""
