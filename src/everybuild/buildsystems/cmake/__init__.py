"""CMake projects: configure for real, in scratch space, and read what CMake says it would build."""
