"""The rules. Each decision maps a state and a time to events or a refusal, and touches nothing else."""
