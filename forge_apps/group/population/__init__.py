"""Dixon's experiment: many models of one table, over seeds and weight-decay schedules."""
