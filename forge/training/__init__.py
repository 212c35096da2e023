"""The one trainer, with its optimisers, schedules and populations."""
