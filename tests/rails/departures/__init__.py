"""For each rail, `SCENARIOS`: simulators that depart from each fact that a trial can judge."""
