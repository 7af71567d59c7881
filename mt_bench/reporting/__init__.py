"""Result rows to tables, plots and documents."""
