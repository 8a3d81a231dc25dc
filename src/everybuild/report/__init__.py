"""The output formats, one module each. `formats` lists those that are written for other programs."""
