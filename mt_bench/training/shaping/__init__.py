"""From shapes to basis functions: many candidates are made, and those that obey every constraint are kept."""
