"""Reading tables, describing their columns and encoding them for learners."""
