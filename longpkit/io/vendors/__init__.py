"""What is particular to each program's exports."""
