"""Finding violations by asking a model about variants of the audited rows."""
