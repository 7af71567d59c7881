"""What all methods share: the base classes, the checks of their input, the registry, plug-ins and saving."""
