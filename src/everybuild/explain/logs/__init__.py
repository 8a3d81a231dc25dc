"""Read the log of a failed build, and relate it to a project. Nothing here runs a tool."""
