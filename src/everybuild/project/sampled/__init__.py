"""A model of a build with too many configurations to configure each, learned from a sample of them.

The model is used only to preprocess the source and to plan. The command of each job comes from a real configure.
"""
