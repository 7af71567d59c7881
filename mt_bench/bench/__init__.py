"""The benchmark harness: planning jobs from tasks, methods and settings, then running and scoring each job."""
